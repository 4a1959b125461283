#pragma once

#include "gpu/shared/contraction_spec.hpp"

namespace strop::gpu {

/// A line is a row of A or a column of B. One operand, the long one, has many lines, and the short one has few.
struct SkinnySpec {
  ContractionSpec problem;
  bool long_a;
  Walk long_walk, short_walk;
  int few;           ///< The short operand's lines, rounded up.
  int lines, depth;  ///< A thread's patch of the long operand, in each step.
  int lanes_n;       ///< A warp's threads across the lines. The others stand along the depth.
  int warps_n, warps_k;
  bool split;

  constexpr int threads() const { return warps_n * warps_k * warp_size; }
  constexpr int tile_lines() const { return warps_n * lanes_n * lines; }
  constexpr int tile_k() const { return warps_k * warp_size / lanes_n * depth; }
  constexpr int tile_m() const { return long_a ? tile_lines() : few; }
  constexpr int tile_n() const { return long_a ? few : tile_lines(); }
  constexpr int out_vector() const { return problem.epilogue.gated ? 2 : 1; }
  constexpr int shared_bytes() const { return warps_k * few * tile_lines() * 4; }

  /// For the sums, two patches, and a few lines of the short operand.
  constexpr int registers() const {
    const int patch = lines * depth * (long_walk.vector == 1 ? 4 : size_of(long_a ? problem.a : problem.b)) / 4;
    return few * lines + 2 * patch + (few > 1 ? lines * depth : 0) + smaller(few, 4) * depth + (problem.wide ? 48 : 28);
  }
  constexpr int resident_blocks() const {
    return smaller(512 / smaller(round_up(registers(), 8), 256) * 4 / (warps_n * warps_k), 16);
  }
};

}  // namespace strop::gpu
