// What the producer and the consumers of the Hopper kernel agree on: the order of the tiles, and the ring of stages.
#pragma once

#include "cuda/hopper/ring.cuh"
#include "gpu/device/element.cuh"

namespace strop::cuda {

inline constexpr bool phased = spec.pass == Sm90Pass::data;
inline constexpr bool sliced = spec.pass == Sm90Pass::weight;

/// A launch copies its parameters, so only the kernels that need the longer ones take them.
using Params = Choose<phased || spec.scattered || spec.splits_f32, Sm90ExtendedParams, Sm90Params>::Type;

__forceinline__ const Sm90ExtendedParams& extended(const Sm90Params& p) {
  return static_cast<const Sm90ExtendedParams&>(p);
}

using Ring = StageRing<RingSpec{.a_row_bytes = spec.row_bytes(),
                                .b_bytes = spec.b_bytes(),
                                .readers = spec.pingpong ? 4 : 4 * spec.consumers,
                                .may_share = !spec.split}>;
using Tile = TileCorner;

__forceinline__ Tile tile_of(const TileSchedule& schedule, int work) {
  return schedule.tile<spec.tile_m, spec.tile_n - spec.spared>(work, isa::rank_in_cluster());
}

/// The blocks of a cluster that load one operand together, each a part of every box.
struct Sharers {
  u16 blocks = 0;  ///< A bit for each, or none if this one is alone.
  int count = 1, own = 0;

  static __forceinline__ Sharers of_a(const TileSchedule& schedule) {
    const int rank = isa::rank_in_cluster(), apart = schedule.cluster_m;
    if (spec.split || schedule.cluster_n == 1) return {};
    const int two = 1 | 1 << apart;
    const int all = schedule.cluster_n == 2 ? two : two | two << 2 * apart;
    return {static_cast<u16>(all << schedule.down_cluster(rank)), schedule.cluster_n, schedule.across_cluster(rank)};
  }

  static __forceinline__ Sharers of_b(const TileSchedule& schedule) {
    const int rank = isa::rank_in_cluster(), own = schedule.down_cluster(rank);
    if (spec.split || schedule.cluster_m == 1) return {};
    return {static_cast<u16>(((1 << schedule.cluster_m) - 1) << (rank - own)), schedule.cluster_m, own};
  }

  /// Where this block's part of so many starts.
  __forceinline__ int skipped(int lines) const { return own * (lines >> count / 2); }
};

/// The phase of a data gradient's tile, along one dimension.
__forceinline__ const Sm90Phase& phase_of(const Sm90Params& p, const Tile& tile, int dim) {
  Division digit{tile.outer_batch, 0};
#pragma unroll
  for (int inner = 0; inner <= dim; ++inner) digit = extended(p).phase_counts[inner].divide(digit.quotient);
  return extended(p).phases[dim][digit.remainder];
}

/// This block's steps of a tile's depth.
struct Steps {
  int first, count;
  bool blank = false;  ///< The phase has no taps. It takes one step, beyond the ends of both inputs, to get its zeros.

  __forceinline__ Steps(const Sm90Params& p, const Tile& tile)
      : first(spec.split ? isa::rank_in_cluster() * p.depth.steps_per_split : 0),
        count(spec.split ? smaller(p.depth.steps_per_split, p.depth.steps - first) : p.depth.steps) {
    if constexpr (sliced) first += tile.outer_batch * p.depth.steps;
    if constexpr (phased && !spec.split) {
      count = p.depth.channel_steps.value;
#pragma unroll
      for (int dim = 0; dim < spec.windows; ++dim) count *= phase_of(p, tile, dim).count;
      blank = count == 0;
      count = larger(count, 1);
    }
  }
};

}  // namespace strop::cuda
