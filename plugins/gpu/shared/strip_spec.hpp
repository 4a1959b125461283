// What the kernels for depthwise and small groups share: a block walks down a strip of the images, whose rows pass
// through a ring in shared memory. The images stand side by side in one long line, with their padding between them, so
// that narrow ones fill tiles.
#pragma once

#include "gpu/shared/direct_spec.hpp"

namespace strop::gpu {

inline constexpr int longest_stride = 4;

/// A tensor's images, side by side.
struct Line {
  const void* data;
  ImageStrides strides;
  Divisor pitch;  ///< From one image to the next.
  int images, channels, height, width;
  int left;  ///< Padding.
};

/// One stage of a ring: the rows from one output row to the next. A row holds its pixels sorted by their remainder of
/// the stride, so that those which one tap reads are neighbours.
struct Staging {
  int channels, columns;
  Extent stride;

  constexpr int pixel_bytes() const { return channels * 2; }
  constexpr int phase_bytes() const { return round_up(ceil_div(columns, stride.columns) * pixel_bytes(), 128); }
  constexpr int place(u32 column, int byte) const {
    return static_cast<int>(column % stride.columns) * phase_bytes() +
           swizzled(pixel_bytes(), column / stride.columns, byte);
  }
  constexpr int row_bytes() const { return stride.columns * phase_bytes(); }
  constexpr int bytes() const { return stride.rows * row_bytes(); }
  constexpr int row_vectors() const { return columns * channels / 8; }
};

struct StripSpec {
  DType input;
  Extent filter, stride, dilation;
  int group_in, group_out;  ///< Channels of one group.
  int warp_out;             ///< Output channels of one warp: 8 or 16.
  int warps;
  int columns;  ///< Of a block's output, in multiples of 16.
  int stages;

  constexpr int threads() const { return warps * warp_size; }
  constexpr int fragments() const { return columns / 16; }
  constexpr int octets() const { return warp_out / 8; }

  // A unit is the channels that one multiplication sees: a group, or as many small groups as make 8.
  constexpr int unit_in() const { return round_up(group_in, 8); }
  constexpr int unit_out() const { return unit_in() / group_in * group_out; }
  constexpr int block_out() const { return warps * warp_out; }
  constexpr int block_in() const { return block_out() / unit_out() * unit_in(); }

  /// The stretches of 8 channels under one row of the filter.
  constexpr int slices() const { return filter.columns * unit_in() / 8; }
  constexpr int slice_pairs() const { return ceil_div(slices(), 2); }
  /// The output rows that one input row can reach.
  constexpr int open_rows() const { return (filter.rows - 1) * dilation.rows / stride.rows + 1; }
  /// The input rows under that many output rows.
  constexpr int rows_in(int rows) const { return (rows - 1) * stride.rows + (filter.rows - 1) * dilation.rows + 1; }

  constexpr Staging staging() const {
    return {block_in(), (columns - 1) * stride.columns + (filter.columns - 1) * dilation.columns + 1, stride};
  }

  /// The blocks that fit a multiprocessor if each thread needs about so many registers.
  constexpr int blocks_with(int registers) const { return 512 / smaller(round_up(registers + 8, 8), 256) * 4 / warps; }
};

}  // namespace strop::gpu
