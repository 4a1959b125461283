#pragma once

#include "gpu/shared/scaled_spec.hpp"

namespace strop::gpu {

/// A slab is 32 of the depth, of which each lane of a quad takes eight neighbours.
struct MmaScaledSpec {
  static constexpr int slab = 32;
  static constexpr int warp_columns = 32;

  ScaledForm form;
  bool b_across;  ///< It has 16 bits, and its columns are neighbours.
  int warp_rows;
  int warps_m, warps_n, warps_k;
  int slabs;        ///< Of each warp, in a step.
  int block_slabs;  ///< Those that share their scales.
  int stages;

  constexpr int threads() const { return warps_m * warps_n * warps_k * warp_size; }
  constexpr int tile_m() const { return warps_m * warp_rows; }
  constexpr int tile_n() const { return warps_n * warp_columns; }
  constexpr int tile_k() const { return warps_k * slabs * slab; }

  /// Whether it takes the instruction for integers.
  constexpr bool multiplies_bytes() const { return !is_real(form.a.type) && !is_real(form.b.type); }
  /// What other values become.
  constexpr DType type() const { return form.a.type == f32 || form.a.type == bf16 ? bf16 : f16; }
  /// An f32 is the sum of three bf16.
  constexpr int parts() const { return form.a.type == f32 ? 3 : 1; }

  /// A line in a stage. The gap after it keeps the quads in different banks.
  constexpr int line_pitch(int bits) const { return (tile_k() + slab) * bits / 8; }
  constexpr int across_pitch() const { return tile_n() * 2 + 16; }
  constexpr int a_bytes() const { return tile_m() * line_pitch(form.a.bits()); }
  constexpr int stage_bytes() const {
    return a_bytes() + (b_across ? tile_k() * across_pitch() : tile_n() * line_pitch(form.b.bits()));
  }
  constexpr int sums_pitch() const { return tile_n() + 4; }
  constexpr int shared_bytes() const { return larger(stages * stage_bytes(), warps_k * tile_m() * sums_pitch() * 4); }
};

}  // namespace strop::gpu
