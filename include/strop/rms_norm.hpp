#pragma once

#include <optional>

#include "strop/epilogue.hpp"
#include "strop/problem.hpp"

namespace strop {

/// `y = x / sqrt(mean(x * x) + eps) * weight`, with the mean over the last dimension. It is computed in f32 and rounded
/// once. In its problem the other dimensions are joined where every operand allows it.
struct STROP_API RmsNorm {
  Tensor x{};                      ///< It may be `y` itself.
  std::optional<Tensor> weight{};  ///< One value for each column.
  std::optional<Tensor> y{};       ///< By default packed and row-major, with the type of `x`.
  /// A second output, `1 / sqrt(mean(x * x) + eps)`, without the last dimension. `true`: packed, in f32.
  EpilogueOperand inverse_deviation{};
  float eps = 1e-6F;

  /// The tensor `y`, given or inferred.
  Tensor output() const;
  /// Validates.
  operator Problem() const;
  void describe(detail::Parts& parts) const;
};

/// The addresses of element 0 of an RMS norm's operands, on the plan's device.
struct RmsNormArguments {
  const void* x = nullptr;
  const void* weight = nullptr;
  void* y = nullptr;
  void* inverse_deviation = nullptr;
};

}  // namespace strop
