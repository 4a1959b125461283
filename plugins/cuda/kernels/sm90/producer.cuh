// The Hopper kernel's loads. This is all that differs between a GEMM and a convolution.
#pragma once

#include "cuda/kernels/sm90/pipeline.cuh"

namespace strop::cuda {

/// Walks a tile's depth.
struct Cursor {
  int k;              ///< For a convolution, the channel.
  int tap = 0;        ///< Counted through the whole filter.
  int shift[3] = {};  ///< The tap's distance from the first, in pixels.

  __forceinline__ Cursor(const Sm90Depth& depth, int step) : k(step * spec.tile_k) {
    if constexpr (spec.windows > 0) {
      const auto [whole_taps, channel_step] = depth.channel_steps.divide(step);
      k = channel_step * spec.tile_k;
      tap = whole_taps;
      locate_tap(depth);
    }
  }

  __forceinline__ void advance(const Sm90Depth& depth) {
    k += spec.tile_k;
    if (spec.windows == 0 || k < depth.channel_steps.value * spec.tile_k) return;
    k = 0;
    ++tap;
    locate_tap(depth);
  }

  __forceinline__ void locate_tap(const Sm90Depth& depth) {
    Division digit{tap, 0};
#pragma unroll
    for (int dim = 0; dim < spec.windows; ++dim) {
      digit = depth.taps[dim].divide(digit.quotient);
      shift[dim] = digit.remainder * depth.dilation[dim];
    }
  }
};

/// Visits the boxes of `lines` rows of A or columns of B, as `visit(offset in the stage, coordinates)`. Each block of
/// a pair takes half of each box.
template <bool across, int tile_lines, class Visit>
__forceinline__ void for_each_box(int lines, bool paired, ptx::Coordinates at, Visit visit) {
  const int half = paired ? ptx::rank_in_cluster() : 0;
  const int k = at.inner;
  const int line = at.outer;
  if constexpr (across) {
#pragma unroll
    for (int panel = 0; panel < tile_lines / 64; ++panel) {
      const int depth = half * (spec.tile_k / 2);
      visit((panel * spec.tile_k + depth) * 128, ptx::Coordinates{line + panel * 64, k + depth, at.third, at.fourth});
    }
  } else {
    const int skipped = half * (lines / 2);
    visit(skipped * spec.row_bytes(), ptx::Coordinates{k, line + skipped, at.third, at.fourth});
  }
}

/// Loads one tile's A, step by step.
class ALoader {
 public:
  __forceinline__ ALoader(const Sm90Params& p, const Tile& tile)
      : p_(p), tile_(tile), paired_(!spec.split && p.schedule.cluster_n == 2) {
    skipped_rows_ = paired_ ? ptx::rank_in_cluster() * (p.layout.a_rows / 2) : 0;
    Division digit{tile.row + skipped_rows_, 0};
#pragma unroll
    for (int dim = 0; dim < spec.windows; ++dim) {
      digit = p.pixels.extent[dim].divide(digit.quotient);
      pixel_[dim] = digit.remainder * p.pixels.stride[dim] - p.pixels.padding[dim];
    }
    image_ = digit.quotient;
  }

  __forceinline__ void load(const Ring& ring, const Cursor& at) const {
    if constexpr (spec.windows > 0) {
      ptx::load_pixels<spec.windows>(ring.a() + skipped_rows_ * spec.row_bytes(), p_.a, ring.full(), paired_,
                                     tile_.inner_batch * p_.pixels.channels_per_batch + at.k, pixel_, image_, at.shift);
    } else {
      for_each_box<spec.a_across, spec.tile_m>(
          p_.layout.a_rows, paired_, {at.k, tile_.row, tile_.outer_batch, tile_.inner_batch},
          [&](int offset, ptx::Coordinates box) { ptx::load_box(ring.a() + offset, p_.a, ring.full(), paired_, box); });
    }
  }

 private:
  const Sm90Params& p_;
  const Tile& tile_;
  bool paired_;
  int skipped_rows_;
  int pixel_[3] = {};
  int image_;
};

__forceinline__ bool shares_b(const Sm90Params& p) { return !spec.split && p.schedule.cluster_m == 2; }

template <class Visit>
__forceinline__ void for_each_b_box(const Sm90Params& p, const Tile& tile, const Cursor& at, Visit visit) {
  for_each_box<spec.b_across, spec.tile_n>(
      spec.tile_n, shares_b(p), {at.k, tile.column, spec.windows > 0 ? at.tap : tile.outer_batch, tile.inner_batch},
      visit);
}

/// While the previous kernel finishes, brings the start of B into L2. Blocks that share columns share the job.
__forceinline__ void prefetch_weights(const Sm90Params& p, const Tile& tile, Steps steps) {
  const int end = smaller(steps.count, p.prefetch_steps);
  const int turn = tile.row / spec.tile_m >> (p.schedule.cluster_m - 1);
#pragma unroll 1
  for (int step = turn; step < end; step += p.prefetch_stride) {
    for_each_b_box(p, tile, Cursor(p.depth, steps.first + step),
                   [&](int /*offset*/, ptx::Coordinates box) { ptx::prefetch_box(p.b, box); });
  }
}

/// Run by one thread.
__forceinline__ void produce(const Sm90Params& p, Ring ring) {
  const Steps steps(p.depth);
  int work = ptx::cluster_index();
  Tile tile = tile_of(p.schedule, work);
  prefetch_weights(p, tile, steps);
  ptx::await_earlier_grids();

  for (bool with_b = true;; with_b = !p.layout.resident) {
    const ALoader a(p, tile);
    Cursor at(p.depth, steps.first);
    ring.start_tile();
#pragma unroll 1
    for (int step = 0; step < steps.count; ++step, at.advance(p.depth), ring.advance()) {
      ring.await_empty();
      ring.full().arrive_expecting(ring.a_bytes() + (with_b ? Ring::b_bytes : 0));
      a.load(ring, at);
      if (!with_b) continue;
      for_each_b_box(p, tile, at, [&](int offset, ptx::Coordinates box) {
        ptx::load_box(ring.b() + offset, p.b, ring.full(), shares_b(p), box);
      });
    }
    work += p.schedule.clusters;
    if (work >= p.schedule.work_count) break;
    tile = tile_of(p.schedule, work);
  }
  // The other block's consumers arrive at this one's barriers, which must outlast that.
#pragma unroll 1
  for (int stage = 0; ring.paired() && stage < p.layout.stages; ++stage, ring.advance()) ring.await_empty();
}

}  // namespace strop::cuda
