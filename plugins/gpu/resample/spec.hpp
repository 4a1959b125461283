#pragma once

#include "gpu/device/common.hpp"
#include "strop/plugin/taps.hpp"

namespace strop::gpu {

struct ResampleSpec {
  static constexpr int threads = 256;

  plugin::Sampling sampling;
  bool largest;
  DType x, y;
  int rank;  ///< The axes before the last so many have one pixel.
  bool channels_last;
  int vector;   ///< Of channels.
  int columns;  ///< The outputs that a thread takes along a row.
  /// The most taps along the depth, the height and the width. With 0 the kernel loops over them.
  int deep, high, wide;
  bool long_run;  ///< Its sums need double precision.
  bool huge;      ///< Its indices need 64 bits.
};

/// Lists run over N, C, the depth, the height and the width. Those of the threads count vectors and runs of columns.
struct ResampleParams {
  const void* x;
  void* y;
  i64 total;
  i64 sizes[5];
  Divisor divisors[5];
  i64 x_strides[5], y_strides[5];
  plugin::ResampleAxis axes[3];
  Divisor axis_divisors[3];
};

}  // namespace strop::gpu
