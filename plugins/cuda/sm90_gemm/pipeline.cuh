// What the producer and the consumers of the Hopper kernel agree on: a tile, its steps, and the ring of stages.
#pragma once

#include "cuda/hopper/ring.cuh"
#include "cuda/hopper/wgmma_bytes.cuh"
#include "gpu/device/groups.cuh"

namespace strop::cuda {

inline constexpr bool phased = spec.pass == Sm90Pass::data;
inline constexpr bool sliced = spec.pass == Sm90Pass::weight;

/// A launch copies its parameters, so only the kernels that need the longer ones take them.
using Params = Choose<phased || spec.scattered || spec.splits_f32, Sm90ExtendedParams,
                      Choose<spec.is_scaled(), Sm90ScaledParams, Sm90Params>::Type>::Type;

__forceinline__ const Sm90ScaledParams& scaled(const Sm90Params& p) { return static_cast<const Sm90ScaledParams&>(p); }

__forceinline__ const Sm90ExtendedParams& extended(const Sm90Params& p) {
  return static_cast<const Sm90ExtendedParams&>(p);
}

using Ring = StageRing<RingSpec{.a_row_bytes = spec.a_row_bytes(),
                                .b_bytes = spec.b_bytes(),
                                .readers = spec.pingpong ? 4 : 4 * spec.consumers,
                                .may_share = !spec.split,
                                .copiers = spec.gathers ? wgmma::threads : 0}>;

/// The tensor cores see what threads have copied only after a fence.
__forceinline__ void await_stage(const Ring& ring) {
  ring.await_full();
  if constexpr (spec.gathers) isa::publish_shared();
}

/// Describes a staged operand from `line` on, at this slice of the depth. Rows of more than 128 bytes are cut into
/// boxes, each of which has `lines`.
template <bool across>
__forceinline__ u64 operand(u32 stage, int line, int slice, int lines) {
  constexpr int panel_bytes = spec.tile_k * 128;
  constexpr int row_bytes = smaller(spec.row_bytes(), 128);
  const int byte = slice * wgmma::depth_bytes;
  if constexpr (across) {
    return wgmma::describe<128, panel_bytes>(stage) + (line / 64 * panel_bytes + slice * 16 * 128) / 16;
  } else if constexpr (spec.block_k != 0) {
    return wgmma::moved(wgmma::describe<row_bytes>(stage), (byte / 128 * lines + line) * row_bytes + byte % 128);
  } else {
    return wgmma::describe<row_bytes>(stage) + ((byte / 128 * lines + line) * row_bytes + byte % 128) / 16;
  }
}

inline constexpr int strips = spec.consumer_rows() / 64;

struct Tile : TileCorner {
  int end_row = 0;  ///< Of its group.
};

__forceinline__ int end_row(const Sm90Params& p, const Tile& tile) { return spec.grouped ? tile.end_row : p.m; }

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
