// What the direct convolutions share: kernels whose warps keep their weights in registers, as `mma` operands, while
// the image passes through shared memory.
#pragma once

#include "gpu/device/epilogue_spec.hpp"

namespace strop::gpu {

struct Extent {
  int rows, columns;
};

struct ImageStrides {
  i64 image;  ///< For weights, the filter.
  int channel, plane, row, column;
};

struct DirectAddresses {
  const void* x;
  const void* w;
  void* prepared;  ///< The warps' registers, ready to load, if the weights are constant.
  EpilogueParams epilogue;
};

/// A 2-D convolution has a single plane, and a 1-D one a single row.
struct DirectSizes {
  ImageStrides x_strides, w_strides, out_strides, addend_strides;
  int images, channels, filters;
  int depth, height, width, out_height, out_width;
  int top, left;  ///< Padding.
};

/// The elements that a thread stages at once, from rows that are aligned to `vector` of them.
constexpr int piece_elements(int vector) { return vector == 1 ? 8 : vector; }

/// Each warp's prepared weights are vectors of four registers, lane after lane.
constexpr int prepared_bytes_per_warp(int registers) { return ceil_div(registers, 4) * warp_size * 16; }

}  // namespace strop::gpu
