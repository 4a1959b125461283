#pragma once

#include <optional>

#include "strop/problem.hpp"

namespace strop {

/// `y = x / scale` in e4m3, e5m2 or i8, rounded to nearest and saturated. Unless the scales are given, each is its
/// block's largest magnitude over the type's largest value. `Gemm` takes both results as they are.
struct STROP_API Quantise {
  Tensor x{};
  DType to = DType::e4m3;
  /// The rows and the columns that share a scale, where 0 stands for all. Rows run through all dimensions but the last.
  Dims block{1, 0};
  std::optional<Tensor> scale{};    ///< An input in place of `y_scale`, with its shape.
  std::optional<Tensor> y{};        ///< By default packed and row-major.
  std::optional<Tensor> y_scale{};  ///< By default likewise, in f32.

  Tensor output() const;
  /// Validates.
  operator Problem() const;
  void describe(detail::Parts& parts) const;
};

struct QuantiseArguments {
  const void* x = nullptr;
  const void* scale = nullptr;
  void* y = nullptr;
  void* y_scale = nullptr;
};

}  // namespace strop
