#pragma once

#include "gpu/device/epilogue_spec.hpp"
#include "gpu/device/nest.hpp"

namespace strop::gpu {

inline constexpr int pointwise_most_threads = 512;

/// The inputs come first, as common/formula.hpp lists them.
enum PointwiseTensor { pointwise_out = 4 + Program::most_operands, pointwise_tensors };

struct PointwiseSpec {
  Program program;
  StepSet integers;  ///< The steps that are computed in integers.
  DType out;
  int vector;  ///< The neighbours that a thread takes. If more than one, each operand's innermost stride is 0 or 1...
  u32 turned;  ///< ...but for those with a bit here, which are contiguous along another dimension.
  int rows;    ///< The neighbours along that one, of which a thread takes a vector each.
};

struct PointwiseParams {
  Nest<pointwise_tensors> nest;
  void* tensors[pointwise_tensors];
  i64 steps[pointwise_tensors];  ///< From row to row; or in a turned tensor, along a vector.
  float scalars[3];
  u32 repeated;  ///< The tensors with one element for a whole vector.
};

}  // namespace strop::gpu
