#pragma once

#include "gpu/shared/direct_spec.hpp"

namespace strop::gpu {

/// One row of a sheet and of its image. A table of these spares each piece of the row the arithmetic.
struct alignas(16) SheetRow {
  i64 offset;  ///< In its channel of the tensor.
  int place;
  int width;  ///< 0 for padding.
};

/// Rows in shared memory, sorted by their remainder of `ways`. Eight that lie `ways` apart are thus neighbours, and
/// with an odd number of vectors from each to the next they are in different banks. Their table follows them.
struct Sheet {
  int rows, row_bytes, ways;

  constexpr int pitch() const { return row_bytes | 16; }
  constexpr int place(u32 row) const {
    return static_cast<int>(row % ways * ceil_div(rows, ways) + row / ways) * pitch();
  }
  constexpr int table() const { return round_up(rows, ways) * pitch(); }
  constexpr int bytes() const { return table() + rows * static_cast<int>(sizeof(SheetRow)); }
};

struct BandedSpec {
  DType input;
  Extent filter, stride, dilation;
  int vector;      ///< The elements that the rows of x are aligned to.
  int out_vector;  ///< The same for y.
  int lead;        ///< The columns in front of a tile's first window that bring its start to a whole vector.
  int fragments;   ///< A warp's outputs: 16 rows for each of these...
  int octets;      ///< ...and 8 columns for each of these.
  Extent warps;
  EpilogueSpec epilogue;

  constexpr int threads() const { return warps.rows * warps.columns * warp_size; }
  constexpr Extent tile() const { return {warps.rows * fragments * 16, warps.columns * octets * 8}; }

  /// The input rows under that many output rows.
  constexpr int rows_in(int rows) const { return (rows - 1) * stride.rows + (filter.rows - 1) * dilation.rows + 1; }
  /// The stretches of 8 input columns under that many octets.
  constexpr int slices(int count) const {
    return ceil_div(lead + (8 * count - 1) * stride.columns + (filter.columns - 1) * dilation.columns + 1, 8);
  }

  /// The taps of one filter row as overlapping pairs, with as many zeros around them as its band has.
  constexpr int band_words() const { return 8 * slices(1) + 7 * stride.columns; }

  constexpr Sheet inputs() const {
    return {rows_in(tile().rows), 16 * slices(warps.columns * octets), fragments * stride.rows};
  }
  constexpr Sheet outputs() const { return {tile().rows, tile().columns * size_of(epilogue.out), fragments}; }

  // The outputs leave through the memory of the inputs and the bands.
  constexpr int shared_bytes() const {
    return larger(inputs().bytes() + 4 * filter.rows * band_words(), outputs().bytes());
  }
  constexpr int registers() const {
    return larger(4 * fragments * octets + 2 * smaller(fragments, filter.rows) * slices(1) + 40, 64);
  }
  constexpr int resident_blocks() const {
    return smaller(512 / smaller(round_up(registers(), 8), 256) * 4 * warp_size / threads(), 16);
  }
};

struct BandedParams : DirectAddresses, DirectSizes {
  int first_tap;                ///< In the weights. A data gradient walks them backwards, from the last.
  Divisor pitch_in, pitch_out;  ///< From one image to the next in their stack.
  Divisor tiles_across, planes, multiplier;
};

}  // namespace strop::gpu
