#pragma once

#include "gpu/shared/direct_spec.hpp"

namespace strop::gpu {

struct StemSpec {
  DType input;
  int channels;
  bool volume;  ///< Three spatial dimensions.
  int filter_planes, filter_rows, filter_columns, dilation_columns;
  bool paired;   ///< Windows lie an even number of elements apart, so that they can be read two elements at a time.
  int lead;      ///< An element in front of each window, if that makes it start on a pair.
  int vector;    ///< The elements that the rows of x are aligned to.
  int warp_out;  ///< Output channels of one warp: 8, 16 or 32.
  int warps_n, warps_m;
  int out_vector;  ///< `warp_out / 4`, or 1.
  bool prepared;
  EpilogueSpec epilogue;

  constexpr int threads() const { return warps_n * warps_m * warp_size; }

  /// The stretches of 8 elements that cover one row of a window.
  constexpr int row_slices() const {
    return ceil_div(lead + ((filter_columns - 1) * dilation_columns + 1) * channels, 8);
  }
  constexpr int slices() const { return filter_planes * filter_rows * row_slices(); }
  constexpr int weight_registers() const { return slices() * warp_out / 8; }
  constexpr int registers() const {
    return weight_registers() + warp_out + (epilogue.held_count() > 1 || !paired ? 56 : 44);
  }
  constexpr int resident_blocks() const {
    return 512 / smaller(round_up(registers(), 8), 256) * 4 / (warps_n * warps_m);
  }
};

/// The outermost dimension of a volume.
struct StemPlanes {
  int stride, padding, dilation;
  Divisor out_count;
};

/// Horizontal distances are in elements, a row of the input being one run of pixels and their channels.
struct StemSizes : DirectSizes {
  int row_stride, row_dilation;
  int window_step;    ///< From one output's window to the next.
  int first_element;  ///< Where the staged rows of an image's first tile start: at a vector, and not after the window.
  int skew;           ///< From there to the first window.
  int tile_rows;
  Divisor tile_columns, tiles_across, tiles_down, filter_blocks;
  int tiles;
  int rows_in;  ///< Of each staged plane.
  Divisor row_pieces;
  int stage_elements;
  StemPlanes planes;
};

struct StemParams : DirectAddresses, StemSizes {};

}  // namespace strop::gpu
