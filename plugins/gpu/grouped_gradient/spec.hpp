#pragma once

#include "gpu/device/slices.hpp"
#include "gpu/shared/strip_spec.hpp"

namespace strop::gpu {

struct GroupedGradientSpec : StripSpec {
  DType out;

  constexpr Staging dy_staging() const { return {block_out(), columns, {1, 1}}; }
  constexpr int stage_bytes() const { return staging().bytes() + dy_staging().bytes(); }
  constexpr int shared_bytes() const { return stages * stage_bytes(); }

  /// The copies that a thread starts for a row of x and one of dy.
  constexpr int loads() const {
    return ceil_div(staging().row_vectors(), threads()) + ceil_div(dy_staging().row_vectors(), threads());
  }
  constexpr int sum_registers() const { return filter.rows * slice_pairs() * octets() * 4; }
  constexpr int registers() const {
    return sum_registers() + open_rows() * fragments() * octets() * 2 + slice_pairs() + 4 * loads() + 24;
  }
  constexpr int resident_blocks() const { return smaller(blocks_with(registers()), 32 / warps); }

  /// The neighbouring sums that a thread of the second kernel adds up.
  static constexpr int sum_width = 4;
};

struct GroupedGradientParams {
  Line x, dy;
  int top;  ///< Padding.
  void* dw;
  ImageStrides dw_strides;
  Slices slices;  ///< Each lies as tap, filter, channel of its group.
  Divisor channel_blocks, out_height, tap_weights;
  int rows;        ///< Of all tiles of the line, one under the other.
  int block_rows;  ///< Each block takes so many of those.
};

}  // namespace strop::gpu
