#pragma once

#include "gpu/shared/strip_spec.hpp"

namespace strop::gpu {

struct GroupedSpec : StripSpec {
  bool transposed;  ///< The weights lie as channel, filter of its group, and the phases describe the output.
  Extent phases;
  bool prepared;
  EpilogueSpec epilogue;

  constexpr int phase_count() const { return phases.rows * phases.columns; }

  constexpr int weight_registers() const { return filter.rows * slices() * octets(); }
  constexpr int registers() const { return weight_registers() + open_rows() * columns * warp_out / warp_size + 48; }
  constexpr int resident_blocks() const { return blocks_with(registers()); }

  constexpr int out_vectors() const { return block_out() * size_of(epilogue.out) / 16; }
  constexpr int out_pixel_bytes() const { return (out_vectors() | 1) * 16; }
  constexpr int out_row_bytes() const { return columns * out_pixel_bytes(); }
  constexpr int shared_bytes() const { return stages * staging().bytes() + 2 * out_row_bytes(); }
};

/// A phase of a transposed convolution, along one dimension.
struct GroupedPhase {
  int pixels = 0;
  int padding = 0;
  int taps = 0;
  i64 w = 0, addend = 0, out = 0;  ///< Where it starts in each.
};

struct GroupedSizes : DirectSizes {
  Divisor pitch_in, pitch_out;  ///< From one image to the next in their line.
  Divisor channel_blocks, strips;
  int strip_rows;
  int filler = 0;
};

struct GroupedParams : DirectAddresses, GroupedSizes {
  GroupedPhase row_phases[longest_stride]{}, column_phases[longest_stride]{};
};

}  // namespace strop::gpu
