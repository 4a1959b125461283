#pragma once

#include "gpu/shared/scaled_spec.hpp"

namespace strop::gpu {

/// A warp's step is a few slabs of the depth. A slab is one word of codes for each lane of a quad.
struct PackedGemvSpec {
  static constexpr int slab = 32, slabs = 4, step = slab * slabs;
  static constexpr int line_bytes = step / 2, row_bytes = step * 2;

  ScaledForm form;
  int rows, columns;
  int warps, stages;
  int block_slabs;  ///< Those that share their scales.
  int ahead, blocks;

  constexpr int threads() const { return warps * warp_size; }
  constexpr int tile_m() const { return rows; }
  constexpr int tile_n() const { return columns; }
  constexpr int stage_bytes() const { return columns * line_bytes + rows * row_bytes; }
  constexpr int sums_pitch() const { return columns + 4; }
  /// A warp's ring, where it also leaves its sums.
  constexpr int ring_bytes() const { return stages * stage_bytes(); }
  constexpr int shared_bytes() const { return warps * ring_bytes(); }
};

}  // namespace strop::gpu
