// A convolution that keeps its weights in shared memory, and streams the image past them.
//
// The image has four axes: a tile lies `across` and `down`, a team of warps moves it along the `walk`, and `batch` is
// what remains. The tile is staged once with its halo, and each tap is the same tile, moved by whole pixels. The taps
// along the walk are `stacked`: they stand side by side in the product's columns, so that few filters still make a wide
// product, and after each plane the sums move up one place and the first place is finished.
#pragma once

#include "gpu/device/epilogue_spec.hpp"

namespace strop::gpu {

struct StreamTaps {
  int count, stride, dilation;

  constexpr int reach() const { return (count - 1) * dilation; }
};

struct StreamSpec {
  static constexpr int strip_pixels = 64;  ///< Four warps share a strip.
  static constexpr int packing_blocks = 32, packing_threads = 256;
  /// After a slice's weights comes a byte from each warp that packed them, which is 0 if all that it saw were finite.
  static constexpr int flag_bytes = packing_blocks * packing_threads / warp_size;

  DType input;
  StreamTaps across, down;
  StreamTaps along;  ///< The walk's taps, unless they are stacked.
  int stacked;
  int filters;         ///< Of a block's slice; a multiple of 4.
  int panel_channels;  ///< 8, 16, 32 or 64.
  int panels;          ///< In a stage.
  int channel_parts;   ///< The stages that hold all channels.
  int pixel_bytes;     ///< From one pixel of a staged panel to the next.
  bool square;         ///< A strip is 8 by 8 pixels, and not 64 across.
  int strips;          ///< Of each warp.
  int team_warps, teams, stages;
  bool affine;    ///< Each staged pixel is first scaled and shifted...
  Op activation;  ///< ...and passes this.
  int out_vector;
  EpilogueSpec epilogue;
  int cell;  ///< The channels in each of the statistics that it writes; 0 without any.

  constexpr int threads() const { return teams * team_warps * warp_size; }
  /// A plane takes a stage for each part: some channels, under one of the taps that are not stacked.
  constexpr int parts() const { return along.count * channel_parts; }
  constexpr int columns() const { return round_up(stacked * filters, 16); }

  // A lane holds a quarter of the filters, in runs of neighbours that it can store together.
  constexpr int own_filters() const { return filters / 4; }
  constexpr int run() const { return smaller(own_filters() & -own_filters(), 8); }
  constexpr int filter(int lane_in_row, int own) const { return (own / run() * 4 + lane_in_row) * run() + own % run(); }

  constexpr int strip_width() const { return square ? 8 : strip_pixels; }
  constexpr int tile_width() const { return strip_width() * strips * team_warps / 4; }
  constexpr int tile_height() const { return square ? 8 : 1; }

  // A stage is [panel][phase of the stride across][row][pixel][channel].
  constexpr int row_bytes() const { return 2 * panel_channels; }
  constexpr int halo_width() const { return tile_width() + across.reach() / across.stride; }
  constexpr int halo_height() const { return (tile_height() - 1) * down.stride + down.reach() + 1; }
  constexpr int phase_bytes() const { return round_up(halo_height() * halo_width() * pixel_bytes, 8 * row_bytes()); }
  constexpr int panel_bytes() const { return across.stride * phase_bytes(); }
  constexpr int stage_bytes() const { return panels * panel_bytes(); }
  /// From eight pixels of a strip to the next eight.
  constexpr int octet_bytes() const { return (square ? down.stride * halo_width() : 8) * pixel_bytes; }

  constexpr int taps() const { return down.count * across.count; }
  constexpr int tap_offset(int tap) const {
    const int shift = tap % across.count * across.dilation;
    return shift % across.stride * phase_bytes() +
           (tap / across.count * down.dilation * halo_width() + shift / across.stride) * pixel_bytes;
  }

  // The weights of a stage are [panel][slot][column][channel], with a slot for each tap. Where a panel is half of an
  // instruction's depth, taps go in pairs, the nearer first, and an odd one is paired with zeros.
  constexpr bool pairs_taps() const { return panel_channels == 8; }
  constexpr int slots() const { return round_up(taps(), pairs_taps() ? 2 : 1); }
  constexpr int tap_in(int slot) const {
    const bool crossed = pairs_taps() && (slot | 1) < taps() && tap_offset(slot | 1) < tap_offset(slot & ~1);
    return crossed ? slot ^ 1 : slot;
  }
  constexpr int slot_bytes() const { return columns() * row_bytes(); }
  constexpr int part_bytes() const { return panels * slots() * slot_bytes(); }
  constexpr int slice_bytes() const { return parts() * part_bytes() + flag_bytes; }

  // Shared memory has each team's stages, those zeros, the barriers, and the weights.
  constexpr int zeros_at() const { return teams * stages * stage_bytes(); }
  constexpr int barriers_at() const { return zeros_at() + (slots() == taps() ? 0 : 8 * octet_bytes()); }
  constexpr int weights_at() const { return round_up(barriers_at() + 8 * (teams * stages + 1), 8 * row_bytes()); }
};

struct StreamAxis {
  int input, output, padding;  ///< In pixels.
  i64 x, w, out, addend;       ///< Strides.
  i64 pixels;                  ///< The stride in row-major order, by which statistics are placed.
  int affine;                  ///< The stride of the prologue's pairs.
};

struct StreamParams {
  StreamAxis across, down, walk, batch, channel;
  Divisor tiles_across, tiles_down, planes;
  int work;     ///< Planes of all tiles.
  int streams;  ///< The teams that share them.
  Divisor slices, group_slices;
  i64 w_filter, w_group;  ///< Strides.
  bool staggered;  ///< Each team starts after the one before it has had a plane, so that they do not rest together.
  bool settled;    ///< The weights were packed before the previous kernel.

  const void* x;
  const void* w;
  const float* affine;
  char* packed;
  EpilogueParams epilogue;
  float* statistics;
  int all_channels, cells;  ///< Of all groups.
};

}  // namespace strop::gpu
