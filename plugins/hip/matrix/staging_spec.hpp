#pragma once

#include "gpu/shared/contraction_spec.hpp"

namespace strop::gpu {

/// How a block's threads share the loads of a tile. In a turn each takes one vector along the depth or, where the
/// vectors lie across the lines, those of a run of neighbouring depths.
struct StagingPlan {
  Walk walk;
  int lines, depth, threads;

  constexpr int run() const { return walk.along_depth ? 1 : lines * depth >= 4 * walk.vector * threads ? 4 : 2; }
  constexpr int pieces_in_line() const { return depth / (walk.along_depth ? walk.vector : run()); }
  constexpr int pieces() const { return lines * depth / walk.vector / run(); }
  constexpr int turns() const { return ceil_div(pieces(), threads); }
  constexpr int loads() const { return turns() * run(); }
  /// That hold what is in flight.
  constexpr int registers() const { return loads() * ceil_div(walk.vector, 2); }

  constexpr int row_bytes() const { return 2 * depth; }
  constexpr int bytes() const { return lines * row_bytes(); }
};

}  // namespace strop::gpu
