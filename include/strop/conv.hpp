#pragma once

#include <optional>

#include "strop/epilogue.hpp"
#include "strop/problem.hpp"

namespace strop {

/// Forward convolution in one, two or three dimensions. Each list holds one value for every spatial dimension, a
/// single value for all of them, or nothing for the default.
struct STROP_API Conv {
  Tensor x{};                 ///< N, C, spatial...
  Tensor w{};                 ///< K, C / groups, spatial...
  std::optional<Tensor> y{};  ///< N, K, spatial... By default packed, with the type and channel order of `x`.
  Dims stride{};
  Dims padding{};
  Dims padding_after{};  ///< By default the same as `padding`.
  Dims dilation{};
  std::int64_t groups = 1;
  Epilogue epilogue{};
  bool tf32 = false;  ///< Allows f32 inputs to be rounded to TF32.

  /// The tensor `y`, given or inferred.
  Tensor output() const;
  /// Validates.
  operator Problem() const;
  void describe(detail::Parts& parts) const;
  bool operator==(const Conv&) const = default;
};

/// Transposed convolution: each input pixel adds its multiple of the filter to the output. The padding is cut from the
/// output's edges, and `output_padding` is then added at the far ones.
struct STROP_API ConvTranspose {
  Tensor x{};                 ///< N, C, spatial...
  Tensor w{};                 ///< C, K / groups, spatial...
  std::optional<Tensor> y{};  ///< N, K, spatial... By default packed, with the type and channel order of `x`.
  Dims stride{};
  Dims padding{};
  Dims padding_after{};
  Dims output_padding{};
  Dims dilation{};
  std::int64_t groups = 1;
  Epilogue epilogue{};
  bool tf32 = false;

  Tensor output() const;
  operator Problem() const;
  void describe(detail::Parts& parts) const;
  bool operator==(const ConvTranspose&) const = default;
};

/// The gradient of a forward convolution's input. Shapes and settings are those of that convolution.
struct STROP_API ConvBackwardData {
  Tensor dy{};
  Tensor w{};
  Tensor dx{};  ///< With a stride, several shapes lead to that of `dy`, so it cannot be inferred.
  Dims stride{};
  Dims padding{};
  Dims padding_after{};
  Dims dilation{};
  std::int64_t groups = 1;
  bool tf32 = false;

  operator Problem() const;
  void describe(detail::Parts& parts) const;
  bool operator==(const ConvBackwardData&) const = default;
};

/// The gradient of a forward convolution's weights. Shapes and settings are those of that convolution.
struct STROP_API ConvBackwardWeight {
  Tensor dy{};
  Tensor x{};
  Tensor dw{};
  Dims stride{};
  Dims padding{};
  Dims padding_after{};
  Dims dilation{};
  std::int64_t groups = 1;
  bool tf32 = false;

  operator Problem() const;
  void describe(detail::Parts& parts) const;
  bool operator==(const ConvBackwardWeight&) const = default;
};

/// The addresses of element 0 of a forward or transposed convolution's operands, on the plan's device.
struct ConvArguments {
  const void* x = nullptr;
  const void* w = nullptr;
  const void* scale = nullptr;
  const void* bias = nullptr;
  const void* residual = nullptr;
  void* y = nullptr;
  const void* prepared = nullptr;  ///< What `Plan::prepare` filled, where `prepared_bytes()` is not 0.
};

struct ConvBackwardDataArguments {
  const void* dy = nullptr;
  const void* w = nullptr;
  void* dx = nullptr;
  const void* prepared = nullptr;
};

struct ConvBackwardWeightArguments {
  const void* dy = nullptr;
  const void* x = nullptr;
  void* dw = nullptr;
};

}  // namespace strop
