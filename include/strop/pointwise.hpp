#pragma once

#include <optional>

#include "strop/problem.hpp"

namespace strop {

/// `out = activation(alpha * x * scale / sqrt(variance + epsilon) + bias)` for each element, computed in f32 and
/// rounded once. What is absent drops out, and the inputs broadcast as NumPy's do. With nothing but `x` and
/// `out` it is a copy or a cast, and those two may also be integers or booleans.
///
/// In its problem the dimensions are sorted by the output's strides, and joined where every operand allows it.
struct STROP_API Pointwise {
  Tensor x{};  ///< It may be the output itself.
  std::optional<Tensor> scale{};
  std::optional<Tensor> variance{};
  std::optional<Tensor> bias{};
  std::optional<Tensor> out{};  ///< By default packed, with the type and the order in memory of the largest input.
  Activation activation = Activation::none;
  float slope = 0.01F;  ///< Of `leaky_relu` below zero.
  float alpha = 1;
  float epsilon = 1e-5F;

  /// The tensor `out`, given or inferred.
  Tensor output() const;
  /// Validates.
  operator Problem() const;
  void describe(detail::Parts& parts) const;
};

/// The addresses of element 0 of a pointwise problem's operands, on the plan's device.
struct PointwiseArguments {
  const void* x = nullptr;
  const void* scale = nullptr;
  const void* variance = nullptr;
  const void* bias = nullptr;
  void* out = nullptr;
};

}  // namespace strop
