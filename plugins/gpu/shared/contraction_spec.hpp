// common/contraction.hpp for kernels that gather their operands with ordinary loads.
#pragma once

#include "gpu/device/epilogue_spec.hpp"
#include "gpu/device/slices.hpp"

namespace strop::gpu {

struct ContractionSpec {
  DType a;
  DType b;
  int windows;  ///< 0 for a GEMM.
  bool wide;    ///< Some index or offset needs more than 31 bits.
  /// A weight gradient, whose rows are taps and channels and whose depth is pixels. So that neighbours stay close in
  /// memory, the first of its row axes runs fastest and the last of its depth axes slowest.
  bool mirrored;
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
  int filler;
  i64 a, b, addend, out;
};

struct WindowParams {
  i64 input, stride, padding, dilation;
};

inline constexpr int most_batch_axes = 14;

struct ContractionSizes {
  AxisParams origin;  ///< Only its offsets count.
  i64 channels_per_batch;
  i64 batches, m, n, k;
  AxisParams tiles_m, tiles_n;  ///< Only their sizes count.
  AxisParams rows[4], columns, depth[4];
  WindowParams windows[3];
  i64 k_per_split;
  int batch_axes;
  int filler;
  AxisParams batch[most_batch_axes];
};

struct ContractionParams : ContractionSizes {
  const void* a;
  const void* b;
  EpilogueParams epilogue;
  Slices splits;  ///< Of [batch][m][n].
  const void* a_scale;
  i64 a_scale_stride;
  Divisor scaled_rows;  ///< So many rows of A share their factors.
};

}  // namespace strop::gpu
