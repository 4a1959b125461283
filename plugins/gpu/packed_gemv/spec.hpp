#pragma once

#include "gpu/shared/scaled_spec.hpp"

namespace strop::gpu {

/// A warp's step is a few slabs of the depth. A slab is one word of codes for each lane of a quad.
struct PackedGemvSpec {
  static constexpr int slab = 32;
  static constexpr int most_blocks = 4;  ///< A warp fetches those of eight lines at once.
  static constexpr int stages = 2;       ///< More would only take room from L1, through which the copies go.

  ScaledForm form;
  int rows, columns;
  int warps;
  int slabs;
  int block_slabs;  ///< Those that share their scales.
  bool prefetches;  ///< It pays only while all the blocks run at once.

  constexpr int threads() const { return warps * warp_size; }
  constexpr int tile_m() const { return rows; }
  constexpr int tile_n() const { return columns; }
  /// Of scales, in a step.
  constexpr int blocks() const { return slabs / block_slabs; }
  constexpr int step() const { return slabs * slab; }
  constexpr int stage_bytes() const { return columns * step() / 2 + rows * step() * 2; }
  constexpr int sums_pitch() const { return columns + 4; }
  /// A warp's ring, where it also leaves its sums.
  constexpr int ring_bytes() const { return stages * stage_bytes(); }
  constexpr int shared_bytes() const { return warps * ring_bytes(); }
};

}  // namespace strop::gpu
