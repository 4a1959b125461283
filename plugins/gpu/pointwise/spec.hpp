#pragma once

#include "gpu/device/common.hpp"

namespace strop::gpu {

inline constexpr int pointwise_rank = 16;
inline constexpr int pointwise_most_threads = 512;

struct PointwiseSpec {
  DType x = f32;
  DType scale = f32;
  DType variance = f32;
  DType bias = f32;
  DType out = f32;
  bool has_scale = false;
  bool has_variance = false;
  bool has_bias = false;
  Activation activation = Activation::none;
  int vector = 1;  ///< The neighbours that a thread takes. If more than one, each operand's innermost stride is 0 or 1.
};

struct PointwiseOperand {
  void* data;
  i64 strides[pointwise_rank];  ///< The innermost first, and that one from vector to vector.
};

struct PointwiseParams {
  PointwiseOperand x, scale, variance, bias, out;
  i64 sizes[pointwise_rank];  ///< Likewise.
  Divisor divisors[pointwise_rank];
  i64 vectors;
  int rank;
  float alpha, epsilon, slope;
};

}  // namespace strop::gpu
