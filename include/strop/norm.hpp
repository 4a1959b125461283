// The norms and softmax. Each is computed in f32 and rounded once, and `x` may be its output.
#pragma once

#include <optional>

#include "strop/epilogue.hpp"
#include "strop/problem.hpp"

namespace strop {

/// `y = x / sqrt(mean(x * x) + eps) * weight`, with the mean over the last dimension.
struct STROP_API RmsNorm {
  Tensor x{};
  std::optional<Tensor> weight{};  ///< One value for each column.
  std::optional<Tensor> y{};       ///< By default packed and row-major, with the type of `x`.
  /// A further output, `1 / sqrt(mean(x * x) + eps)`, without the last dimension. `true`: packed, in f32.
  EpilogueOperand inverse_deviation{};
  float eps = 1e-6F;
  std::optional<Tensor> residual{};  ///< Is added to `x` first, to whose shape it broadcasts.
  EpilogueOperand sum{};             ///< A further output, `x + residual`. `true`: packed, of the type of `x`.

  /// The tensor `y`, given or inferred.
  Tensor output() const;
  /// Validates.
  operator Problem() const;
  void describe(detail::Parts& parts) const;
};

/// `y = (x - mean) / sqrt(variance + eps) * weight + bias` over the last dimension. The fields are those of `RmsNorm`.
struct STROP_API LayerNorm {
  Tensor x{};
  std::optional<Tensor> weight{};
  std::optional<Tensor> bias{};
  std::optional<Tensor> y{};
  float eps = 1e-5F;
  std::optional<Tensor> residual{};
  EpilogueOperand sum{};

  Tensor output() const;
  operator Problem() const;
  void describe(detail::Parts& parts) const;
};

/// The same over each image's groups of channels, and then an activation. `x` is N, C, spatial... With a group for each
/// channel it is an instance norm.
struct STROP_API GroupNorm {
  Tensor x{};
  std::int64_t groups = 1;
  std::optional<Tensor> weight{};  ///< One value for each channel.
  std::optional<Tensor> bias{};
  std::optional<Tensor> y{};  ///< By default packed, with the type and the order of `x`.
  float eps = 1e-5F;
  Activation activation = Activation::none;
  float slope = 0.01F;
  std::optional<Tensor> residual{};
  EpilogueOperand sum{};

  Tensor output() const;
  operator Problem() const;
  void describe(detail::Parts& parts) const;
};

/// `y = exp(x) / sum(exp(x))` along one axis, or its logarithm.
struct STROP_API Softmax {
  Tensor x{};
  std::int64_t axis = -1;
  bool log = false;
  std::optional<Tensor> y{};  ///< By default packed, with the type and the order of `x`.

  Tensor output() const;
  operator Problem() const;
  void describe(detail::Parts& parts) const;
};

/// The addresses of element 0 of a norm's operands, on the plan's device.
struct NormArguments {
  const void* x = nullptr;
  const void* residual = nullptr;
  const void* weight = nullptr;
  const void* bias = nullptr;
  void* y = nullptr;
  void* sum = nullptr;
  void* inverse_deviation = nullptr;
};

}  // namespace strop
