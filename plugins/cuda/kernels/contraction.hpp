// common/contraction.hpp for kernels that gather their operands with ordinary loads.
#pragma once

#include "cuda/kernels/common.hpp"

namespace strop::cuda {

struct ContractionSpec {
  DType a;
  DType b;
  int windows;  ///< 0 for a GEMM.
  bool wide;    ///< Some index or offset needs more than 31 bits.
  EpilogueSpec epilogue;
};

/// How threads read an operand.
struct Walk {
  bool along_depth;  ///< Neighbouring threads take neighbouring depths, not neighbouring rows or columns.
  int vector;        ///< Elements for each load.
};

struct AxisParams {
  i64 size;
  Divisor divisor;  ///< Of `size`, unless the spec is wide.
  i64 a, b, addend, out;
};

struct WindowParams {
  i64 input, stride, padding, dilation;
};

inline constexpr int most_batch_axes = 14;

struct ContractionParams {
  const void* a;
  const void* b;
  EpilogueParams epilogue;
  i64 a_origin;
  i64 channels_per_batch;
  i64 batches, m, n, k;
  AxisParams tiles_m, tiles_n;  ///< Only their sizes count.
  AxisParams rows[4], columns, depth[4];
  WindowParams windows[3];
  int splits;
  i64 k_per_split;
  float* partial_sums;  ///< [split][batch][m][n], where the depth is split.
  int batch_axes;
  AxisParams batch[most_batch_axes];
};

}  // namespace strop::cuda
