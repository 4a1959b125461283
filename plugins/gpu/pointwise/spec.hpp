#pragma once

#include "gpu/device/epilogue_spec.hpp"

namespace strop::gpu {

inline constexpr int pointwise_rank = 16;
inline constexpr int pointwise_most_threads = 512;
inline constexpr int pointwise_inputs = 4 + Program::most_operands;

struct PointwiseSpec {
  Program program;
  DType out;
  int vector;  ///< The neighbours that a thread takes. If more than one, each operand's innermost stride is 0 or 1.
};

struct PointwiseOperand {
  void* data;
  i64 strides[pointwise_rank];  ///< The innermost first, and that one from vector to vector.
};

struct PointwiseParams {
  PointwiseOperand out, inputs[pointwise_inputs];
  i64 sizes[pointwise_rank];  ///< Likewise.
  Divisor divisors[pointwise_rank];
  i64 vectors;
  int rank;
  float scalars[3];
};

}  // namespace strop::gpu
