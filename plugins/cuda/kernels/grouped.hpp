#pragma once

#include "cuda/kernels/direct.hpp"

namespace strop::cuda {

struct Extent {
  int rows, columns;
};

struct GroupedSpec {
  DType input;
  Extent filter, stride, dilation;
  int group_in, group_out;  ///< Channels of one group.
  int warp_out;             ///< Output channels of one warp: 8 or 16.
  int warps;
  int columns;  ///< Of a block's output, in multiples of 16.
  int stages;   ///< A multiple of `open_rows`, so that one pass over the ring has every address fixed.
  bool prepared;
  EpilogueSpec epilogue;

  constexpr int threads() const { return warps * warp_size; }

  // A unit is the channels that one multiplication sees: a group, or as many small groups as make 8.
  constexpr int unit_in() const { return round_up(group_in, 8); }
  constexpr int unit_out() const { return unit_in() / group_in * group_out; }
  constexpr int block_out() const { return warps * warp_out; }
  constexpr int block_in() const { return block_out() / unit_out() * unit_in(); }

  /// The stretches of 8 channels under one row of the filter.
  constexpr int slices() const { return filter.columns * unit_in() / 8; }
  /// The output rows that one input row can reach.
  constexpr int open_rows() const { return (filter.rows - 1) * dilation.rows / stride.rows + 1; }
  constexpr int weight_registers() const { return filter.rows * slices() * warp_out / 8; }
  constexpr int registers() const { return weight_registers() + open_rows() * columns * warp_out / warp_size + 48; }
  constexpr int resident_blocks() const { return 512 / smaller(round_up(registers() + 8, 8), 256) * 4 / warps; }

  // A staged row holds its pixels sorted by their remainder of the stride, so that those which one tap reads are
  // neighbours.
  constexpr int columns_in() const {
    return (columns - 1) * stride.columns + (filter.columns - 1) * dilation.columns + 1;
  }
  constexpr int pixel_bytes() const { return block_in() * 2; }
  constexpr int phase_bytes() const { return round_up(ceil_div(columns_in(), stride.columns) * pixel_bytes(), 128); }
  constexpr int place(u32 column, int byte) const {
    return static_cast<int>(column % stride.columns) * phase_bytes() +
           swizzled(pixel_bytes(), column / stride.columns, byte);
  }
  constexpr int row_bytes() const { return stride.columns * phase_bytes(); }
  constexpr int stage_bytes() const { return stride.rows * row_bytes(); }

  constexpr int out_vectors() const { return block_out() * size_of(epilogue.out) / 16; }
  constexpr int out_pixel_bytes() const { return (out_vectors() | 1) * 16; }
  constexpr int out_row_bytes() const { return columns * out_pixel_bytes(); }
  constexpr int shared_bytes() const { return stages * stage_bytes() + 2 * out_row_bytes(); }
};

/// The images stand side by side in one long line, with their padding between them, so that narrow ones fill tiles.
struct GroupedParams : DirectParams {
  Divisor pitch_in, pitch_out;  ///< From one image to the next in that line.
  Divisor channel_blocks, strips;
  int strip_rows;
};

}  // namespace strop::cuda
