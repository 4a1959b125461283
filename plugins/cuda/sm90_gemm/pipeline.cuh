// What the producer and the consumers of the Hopper kernel agree on: the order of the tiles, and the ring of stages.
#pragma once

#include "cuda/hopper/ptx.cuh"
#include "gpu/device/element.cuh"

namespace strop::cuda {

inline constexpr bool phased = spec.pass == Sm90Pass::data;
inline constexpr bool sliced = spec.pass == Sm90Pass::weight;

/// A launch copies its parameters, so only the kernels that need the longer ones take them.
using Params = Choose<phased || spec.scattered, Sm90ExtendedParams, Sm90Params>::Type;

__forceinline__ const Sm90ExtendedParams& extended(const Sm90Params& p) {
  return static_cast<const Sm90ExtendedParams&>(p);
}

struct Tile {
  int row, column;  ///< Of its corner.
  int inner_batch, outer_batch;
};

__forceinline__ Tile tile_of(const Sm90Schedule& schedule, int work) {
  const auto [batch, within_batch] = schedule.per_batch.divide(work);
  const auto [outer_batch, inner_batch] = schedule.inner_batches.divide(batch);
  const auto [band, within_band] = schedule.per_band.divide(within_batch);
  const auto [across, down] =
      (band < schedule.whole_bands ? schedule.band_rows : schedule.last_band_rows).divide(within_band);
  const int rank = isa::rank_in_cluster();
  return {
      ((band * schedule.band_rows.value + down) * schedule.cluster_m + (rank & (schedule.cluster_m - 1))) * spec.tile_m,
      (across * schedule.cluster_n + (rank & (schedule.cluster_n - 1))) * spec.tile_n, inner_batch, outer_batch};
}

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

/// A position in the ring. The producer fills a stage once it is `empty`, and consumers read it once it is `full`.
/// Addresses move by addition, since one thread's pace through this loop can limit a small tile.
class Ring {
 public:
  static constexpr int b_bytes = spec.tile_n * spec.row_bytes();

  __forceinline__ explicit Ring(const Sm90Params& p)
      : layout_(p.layout),
        paired_(!spec.split && p.schedule.cluster_m * p.schedule.cluster_n == 2),
        base_(isa::shared_address(isa::shared_memory())) {
    rewind();
  }

  __forceinline__ bool paired() const { return paired_; }

  /// Called by one thread of each of four warps. A stage is empty when every warp that reads it has let go, in both
  /// blocks of a pair.
  __forceinline__ void initialize(int warp) {
#pragma unroll 1
    for (int stage = warp; stage < layout_.stages; stage += 4) {
      full_.address = base_ + layout_.barriers + stage * barriers_bytes;
      full().initialize(1);
      empty().initialize((spec.pingpong ? 4 : 4 * spec.consumers) * (paired_ ? 2 : 1));
    }
    isa::Barrier::publish();
  }

  __forceinline__ int a_bytes() const { return layout_.a_rows * spec.row_bytes(); }
  __forceinline__ u32 a() const { return a_; }
  __forceinline__ u32 b() const { return b_; }
  __forceinline__ isa::Barrier full() const { return full_; }
  __forceinline__ isa::Barrier empty() const { return {full_.address + isa::Barrier::bytes}; }

  __forceinline__ void await_full() const { full().wait(parity_); }
  __forceinline__ void await_empty() const { empty().wait(parity_ ^ 1); }

  /// Called by each warp that has read the stage whose `empty` barrier this is.
  __forceinline__ void release(isa::Barrier empty) const {
    const int lane = threadIdx.x % warp_size;
    empty.arrive_if(!paired_ && lane == 0);
    if constexpr (!spec.split) empty.arrive_in_if(lane, paired_ && lane < 2);
  }

  /// A resident B follows the steps of the tile, not the stages.
  __forceinline__ void start_tile() { b_ = base_ + layout_.b + (layout_.resident ? 0 : stage_ * b_bytes); }

  __forceinline__ void advance() {
    a_ += a_bytes();
    b_ += b_bytes;
    full_.address += barriers_bytes;
    if (++stage_ < layout_.stages) return;
    parity_ ^= 1;
    rewind();
    if (!layout_.resident) b_ = base_ + layout_.b;
  }

  __forceinline__ void skip(int steps) {
    for (stage_ += steps; stage_ >= layout_.stages; stage_ -= layout_.stages) parity_ ^= 1;
    a_ = base_ + stage_ * a_bytes();
    full_.address = base_ + layout_.barriers + stage_ * barriers_bytes;
  }

 private:
  static constexpr int barriers_bytes = 2 * isa::Barrier::bytes;

  __forceinline__ void rewind() {
    stage_ = 0;
    a_ = base_;
    full_.address = base_ + layout_.barriers;
  }

  const Sm90Layout& layout_;
  bool paired_;
  u32 base_, a_, b_ = 0;
  isa::Barrier full_;
  int stage_;
  int parity_ = 0;
};

}  // namespace strop::cuda
