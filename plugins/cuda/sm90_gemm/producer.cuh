// The Hopper kernel's loads. This is nearly all that differs between a GEMM, a convolution and its gradients.
#pragma once

#include "cuda/sm90_gemm/tiles.cuh"

namespace strop::cuda {

/// Walks the taps of a filter with this many dimensions, and the channels within each. Without any, it walks a depth. A
/// step is `pace` long.
template <int windows, int pace>
struct Cursor {
  int k;              ///< For a convolution, the channel.
  int tap = 0;        ///< Counted through the taps that are walked.
  int in_filter = 0;  ///< The same tap, counted through the whole filter.
  int shift[3] = {};  ///< Its distance from the window's corner, in pixels.

  Cursor() = default;

  __forceinline__ Cursor(const Sm90Params& p, const Tile& tile, int step) : k(step * pace) {
    if constexpr (windows > 0) {
      const auto [whole_taps, channel_step] = p.depth.channel_steps.divide(step);
      k = channel_step * pace;
      tap = whole_taps;
      locate_tap(p, tile);
    }
  }

  __forceinline__ void advance(const Sm90Params& p, const Tile& tile) {
    k += pace;
    if (windows == 0 || k < p.depth.channel_steps.value * pace) return;
    k = 0;
    ++tap;
    locate_tap(p, tile);
  }

  __forceinline__ void locate_tap(const Sm90Params& p, const Tile& tile) {
    Division digit{tap, 0};
    in_filter = phased ? 0 : tap;
#pragma unroll
    for (int dim = 0; dim < windows; ++dim) {
      digit = (phased ? phase_of(p, tile, dim).taps : p.depth.taps[dim]).divide(digit.quotient);
      shift[dim] = digit.remainder * p.depth.dilation[dim];
      if constexpr (phased) {
        shift[dim] += phase_of(p, tile, dim).first_shift;
        in_filter += phase_of(p, tile, dim).first_tap + digit.remainder * extended(p).tap_step[dim];
      }
    }
  }
};

using DepthCursor = Cursor<spec.a_windows(), spec.tile_k>;

/// The corner of the window of an output pixel, which is counted through all images.
struct Corner {
  int pixel[3] = {};
  int image;

  __forceinline__ Corner(const Sm90Pixels& pixels, int index) {
    Division digit{index, 0};
#pragma unroll
    for (int dim = 0; dim < spec.windows; ++dim) {
      digit = pixels.extent[dim].divide(digit.quotient);
      pixel[dim] = digit.remainder * pixels.stride[dim] - pixels.padding[dim];
    }
    image = digit.quotient;
  }
};

/// Visits the boxes of `lines` rows of A or columns of B, as `visit(offset in the stage, coordinates)`.
template <bool across, int tile_lines, int row_bytes = spec.row_bytes(), class Visit>
__forceinline__ void for_each_box(int lines, Sharers sharers, isa::Coordinates at, Visit visit) {
  const int k = at.inner;
  const int line = at.outer;
  if constexpr (across) {
#pragma unroll
    for (int panel = 0; panel < tile_lines / spec.panel_lines(); ++panel) {
      const int depth = sharers.skipped(spec.tile_k);
      visit((panel * spec.tile_k + depth) * 128,
            isa::Coordinates{line + panel * spec.panel_lines(), k + depth, at.third, at.fourth});
    }
  } else {
    const int skipped = sharers.skipped(lines);
    constexpr int boxes = ceil_div(row_bytes, 128);
#pragma unroll
    for (int box = 0; box < boxes; ++box) {
      visit((box * lines + skipped) * (row_bytes / boxes),
            isa::Coordinates{k + box * spec.tile_k / boxes, line + skipped, at.third, at.fourth});
    }
  }
}

/// A plain matrix's third coordinate. The slices of a depth all lie in one matrix.
__forceinline__ int matrix_of(const Tile& tile) { return sliced ? 0 : tile.outer_batch; }

/// Loads one tile's A, step by step.
class ALoader {
 public:
  __forceinline__ ALoader(const Sm90Params& p, const TensorMap& map, const Tile& tile, Steps steps, bool may_share)
      : p_(p),
        map_(map),
        tile_(tile),
        sharers_(may_share ? Sharers::of_a(p.schedule) : Sharers{}),
        skipped_rows_(sharers_.skipped(p.layout.a_rows)),
        corner_(p.pixels, steps.blank ? p.m : tile.row + skipped_rows_) {}

  __forceinline__ void load(const Ring& ring, const DepthCursor& at) const {
    if constexpr (spec.a_windows() > 0) {
      constexpr int parts = ceil_div(spec.row_bytes(), 128);
#pragma unroll
      for (int part = 0; part < parts; ++part) {
        isa::load_pixels<spec.windows>(
            ring.a() + (part * p_.layout.a_rows + skipped_rows_) * (spec.row_bytes() / parts), map_, ring.full(),
            sharers_.blocks, tile_.inner_batch * p_.pixels.channels_per_batch + at.k + part * spec.tile_k / parts,
            corner_.pixel, corner_.image, at.shift);
      }
    } else {
      boxes(at, [&](int offset, isa::Coordinates box) {
        isa::load_box(ring.a() + offset, map_, ring.full(), sharers_.blocks, box);
      });
    }
  }

  template <class Visit>
  __forceinline__ void boxes(const DepthCursor& at, Visit visit) const {
    for_each_box<spec.a_across, spec.tile_m, spec.a_row_bytes()>(
        p_.layout.a_rows, sharers_, {spec.packed ? at.k / 2 : at.k, tile_.row, matrix_of(tile_), tile_.inner_batch},
        visit);
  }

 private:
  const Sm90Params& p_;
  const TensorMap& map_;
  const Tile& tile_;
  Sharers sharers_;
  int skipped_rows_;
  Corner corner_;
};

/// Loads one tile's B. Where that is the windows of x, each panel of 64 columns has a tap of its own.
class BLoader {
  static constexpr bool gathers = sliced && spec.windows > 0;
  static constexpr int panels = gathers ? spec.tile_n / 64 : 1;
  static_assert(!gathers || spec.b_across);

 public:
  __forceinline__ BLoader(const Sm90Params& p, const TensorMap& map, const Tile& tile, Steps steps, bool may_share)
      : p_(p),
        map_(map),
        tile_(tile),
        sharers_(may_share ? Sharers::of_b(p.schedule) : Sharers{}),
        blank_(steps.blank) {
#pragma unroll
    for (int panel = 0; gathers && panel < panels; ++panel) panels_[panel] = {p, tile, tile.column / 64 + panel};
  }

  __forceinline__ void load(const Ring& ring, const DepthCursor& at) const {
    if constexpr (gathers) {
      const int skipped = sharers_.skipped(spec.tile_k);
      const Corner corner(p_.pixels, at.k + skipped);
#pragma unroll
      for (int panel = 0; panel < panels; ++panel) {
        isa::load_pixels<spec.windows>(ring.b() + (panel * spec.tile_k + skipped) * 128, map_, ring.full(),
                                       sharers_.blocks,
                                       tile_.inner_batch * p_.pixels.channels_per_batch + panels_[panel].k,
                                       corner.pixel, corner.image, panels_[panel].shift);
      }
    } else {
      boxes(at, [&](int offset, isa::Coordinates box) {
        isa::load_box(ring.b() + offset, map_, ring.full(), sharers_.blocks, box);
      });
    }
  }

  template <class Visit>
  __forceinline__ void boxes(const DepthCursor& at, Visit visit) const {
    const int third = spec.windows == 0 ? matrix_of(tile_) : blank_ ? -1 : at.in_filter;
    if constexpr (spec.splits_f32) {
#pragma unroll
      for (int part = 0; part < Sm90Spec::parts; ++part) {
        for_each_box<false, spec.tile_n, 2 * spec.tile_k>(
            spec.tile_n, sharers_,
            {at.k * Sm90Spec::parts + part * spec.tile_k, tile_.column, third, tile_.inner_batch},
            [&](int offset, isa::Coordinates box) { visit(part * Ring::b_bytes / Sm90Spec::parts + offset, box); });
      }
    } else {
      for_each_box<spec.b_across, spec.tile_n>(spec.tile_n, sharers_, {at.k, tile_.column, third, tile_.inner_batch},
                                               visit);
    }
  }

 private:
  const Sm90Params& p_;
  const TensorMap& map_;
  const Tile& tile_;
  Sharers sharers_;
  bool blank_;
  Cursor<spec.windows, 64> panels_[panels];
};

__forceinline__ void load_tile(const Sm90Params& p, const Sm90Maps& maps, const Tile& tile, Ring& ring, bool with_b,
                               bool may_share) {
  const Steps steps(p, tile);
  const ALoader a(p, maps.a, tile, steps, may_share);
  const BLoader b(p, maps.b, tile, steps, may_share);
  DepthCursor at(p, tile, steps.first);
  ring.start_tile();
#pragma unroll 1
  for (int step = 0; step < steps.count; ++step, at.advance(p, tile), ring.advance()) {
    ring.await_empty();
    ring.full().arrive_expecting(ring.a_bytes() + (with_b ? Ring::b_bytes : 0));
    a.load(ring, at);
    if (with_b) b.load(ring, at);
  }
}

/// While the previous kernel finishes, brings the start of the weights into L2. Blocks that share them share the job.
__forceinline__ void prefetch(const Sm90Params& p, const Sm90Maps& maps, const Tile& tile) {
  const Steps steps(p, tile);
  const TensorMap& map = spec.packed ? maps.a : maps.b;
  const Choose<spec.packed, ALoader, BLoader>::Type weights(p, map, tile, steps, !spec.split);
  const int end = smaller(steps.count, p.prefetch_steps);
  const int turn = spec.packed ? tile.column / spec.tile_n : tile.row / spec.tile_m >> p.schedule.cluster_m / 2;
#pragma unroll 1
  for (int step = turn; step < end; step += p.prefetch_stride)
    weights.boxes({p, tile, steps.first + step},
                  [&](int /*offset*/, isa::Coordinates box) { isa::prefetch_box(map, box); });
}

/// Run by one thread.
__forceinline__ void produce(const Sm90Params& p, const Sm90Maps& maps, const Tiles& tiles, Ring ring) {
  int work = isa::cluster_index();
  if (spec.grouped && work >= tiles.count()) return;
  Tile tile = tiles[work];
  if constexpr (!sliced && !spec.grouped) prefetch(p, maps, tile);
  isa::await_earlier_grids();

  for (bool with_b = true;; with_b = !p.layout.resident) {
    // A gradient's step has many boxes, so its usual case gets a loop without a branch for each.
    if ((phased || sliced) && with_b && !ring.is_shared()) {
      load_tile(p, maps, tile, ring, true, false);
    } else {
      load_tile(p, maps, tile, ring, with_b, !spec.split);
    }
    work += p.schedule.clusters;
    if (work >= tiles.count()) break;
    tile = tiles[work];
  }
  // The other blocks' consumers arrive at this one's barriers, which must outlast that.
#pragma unroll 1
  for (int stage = 0; ring.is_shared() && stage < p.layout.stages; ++stage, ring.advance()) ring.await_empty();
}

}  // namespace strop::cuda
