// Finds where a contraction's rows, depths and batches lie in memory, and finishes a split one.
#pragma once

#include "gpu/device/epilogue.cuh"
#include "gpu/device/slices.cuh"
#include "gpu/device/specialise.cuh"
#include "gpu/device/tile.cuh"
#include "gpu/shared/contraction_spec.hpp"

namespace strop::gpu {

/// Which vectors of an operand's tile a thread loads. A line is a row of A or a column of B.
template <Walk walk, int lines, int tile_k, int threads>
struct TileShare {
  static constexpr int loads = lines * tile_k / walk.vector / threads;
  static constexpr int distinct_lines = walk.along_depth ? loads : 1;
  static constexpr int lanes = (walk.along_depth ? tile_k : lines) / walk.vector;
  static_assert(loads >= 1 && threads % lanes == 0);

  static __forceinline__ int line(int load) { return walk.along_depth ? outer(load) : inner(); }
  static __forceinline__ int depth(int load) { return walk.along_depth ? inner() : outer(load); }

 private:
  static __forceinline__ int inner() { return threadIdx.x % lanes * walk.vector; }
  static __forceinline__ int outer(int load) { return threadIdx.x / lanes + load * (threads / lanes); }
};

template <ContractionSpec spec>
struct Locator {
  using Index = typename Choose<spec.wide, i64, int>::Type;
  using Unsigned = typename Choose<spec.wide, u64, u32>::Type;
  using Channel = typename Epilogue<spec.epilogue>::Channel;

  /// The offsets that an index leads to, and how far it moves each window. The compiler drops what is not used.
  struct Place {
    Index a, b, addend, out;
    Index window[3];
    bool valid;
  };

  /// A block's share of the problem.
  struct Work {
    Index batch, first_row, first_column, first_k, end_k;
    Index split;
  };

  const ContractionParams& p;

  /// Takes the digit of this axis off `index`.
  static __forceinline__ Index take(Index& index, const AxisParams& axis) {
    const Index before = index;
    if constexpr (spec.wide) index /= axis.size;
    if constexpr (!spec.wide) index = axis.divisor.divide(index).quotient;
    return before - index * static_cast<Index>(axis.size);
  }

  static __forceinline__ void move(Place& place, const AxisParams& axis, Index steps) {
    place.a += steps * static_cast<Index>(axis.a);
    place.b += steps * static_cast<Index>(axis.b);
    place.addend += steps * static_cast<Index>(axis.addend);
    place.out += steps * static_cast<Index>(axis.out);
  }

  __forceinline__ Place batch(Index index) const {
    Place place{};
    move(place, p.origin, 1);
#pragma unroll(is_specialised ? most_batch_axes : 1)
    for (int axis = (is_specialised ? most_batch_axes : p.batch_axes) - 1; axis >= 0; --axis) {
      if (axis < p.batch_axes) move(place, p.batch[axis], take(index, p.batch[axis]));
    }
    return place;
  }

  /// Past the last row, this is the last row again, so that loads need no check.
  __forceinline__ Place row(Index index) const {
    Place place{.valid = index < static_cast<Index>(p.m)};
    index = smaller(index, static_cast<Index>(p.m) - 1);
    if constexpr (spec.mirrored) move(place, p.rows[0], take(index, p.rows[0]));
#pragma unroll
    for (int dim = spec.windows - 1; dim >= 0; --dim) {
      const Index position = spec.mirrored && dim == 0 ? index : take(index, p.rows[dim + 1]);
      move(place, p.rows[dim + 1], position);
      place.window[dim] =
          position * static_cast<Index>(p.windows[dim].stride) - static_cast<Index>(p.windows[dim].padding);
    }
    if constexpr (!spec.mirrored) move(place, p.rows[0], index);
    return place;
  }

  __forceinline__ Place column(Index index) const {
    Place place{.valid = index < static_cast<Index>(p.n)};
    move(place, p.columns, smaller(index, static_cast<Index>(p.n) - 1));
    return place;
  }

  /// Lines past the end repeat the last whole vector; what is computed from them is never stored.
  template <bool of_a>
  __forceinline__ Place line(Index index, Walk walk) const {
    index = smaller(index, static_cast<Index>(of_a ? p.m : p.n) - (walk.along_depth ? 1 : walk.vector));
    return of_a ? row(index) : column(index);
  }

  __forceinline__ Place depth(Index index, Index end) const {
    Place place{.valid = index < end};
    constexpr bool channels_inside = spec.windows > 0 && !spec.mirrored;
    if constexpr (channels_inside) move(place, p.depth[spec.windows], take(index, p.depth[spec.windows]));
#pragma unroll
    for (int dim = spec.windows - 1; dim >= 0; --dim) {
      const Index tap = channels_inside && dim == 0 ? index : take(index, p.depth[dim]);
      move(place, p.depth[dim], tap);
      place.window[dim] = tap * static_cast<Index>(p.windows[dim].dilation);
    }
    if constexpr (!channels_inside) move(place, p.depth[spec.windows], index);
    return place;
  }

  /// Whether this tap of this row lies in the input, not in its padding.
  __forceinline__ bool inside(const Place& row, const Place& depth) const {
    bool within = true;
#pragma unroll
    for (int dim = 0; dim < spec.windows; ++dim) {
      within &=
          static_cast<Unsigned>(row.window[dim] + depth.window[dim]) < static_cast<Unsigned>(p.windows[dim].input);
    }
    return within;
  }

  __forceinline__ Index work_count() const {
    return static_cast<Index>(p.tiles_m.size * p.tiles_n.size * p.batches * p.splits.count);
  }

  /// Neighbouring blocks share rows of A.
  __forceinline__ Work work(Index index, int tile_m, int tile_n) const {
    const Index column = take(index, p.tiles_n) * tile_n;
    const Index row = take(index, p.tiles_m) * tile_m;
    const Index split = p.splits.count == 1 ? 0 : index / static_cast<Index>(p.batches);
    const Index first_k = split * static_cast<Index>(p.k_per_split);
    return {index - split * static_cast<Index>(p.batches),
            row,
            column,
            first_k,
            smaller(first_k + static_cast<Index>(p.k_per_split), static_cast<Index>(p.k)),
            split};
  }

  __forceinline__ Channel channel(Index batch, Index column) const {
    return Epilogue<spec.epilogue>{p.epilogue}.channel(batch * p.channels_per_batch + smaller<i64>(column, p.n - 1));
  }

  /// Writes `count` neighbouring columns: the output, or partial sums if the depth is split.
  template <int count, bool split>
  __forceinline__ void write(const Work& work, const Place& base, Index row_index, Index column_index,
                             const float* sums, const Channel* channels) const {
    const Place down = row(row_index);
    const Place across = column(column_index);
    if (!down.valid || !across.valid) return;
    if constexpr (!split) {
      const Index along = spec.epilogue.gated ? across.out / 2 : across.out;
      Epilogue<spec.epilogue>{p.epilogue}.template write<count>(sums, channels, base.out + down.out + along,
                                                                base.addend + down.addend + across.addend);
    } else {
      float partial[count];
#pragma unroll
      for (int i = 0; i < count; ++i) partial[i] = sums[i];
      store<f32>(p.splits.sums, ((work.split * p.batches + work.batch) * p.m + row_index) * p.n + column_index,
                 partial);
    }
  }

  /// The whole of a kernel that adds the splits' partial sums in order and applies the epilogue.
  template <int count>
  __forceinline__ void sum_splits() const {
    add_slices<count>(p.splits, [this](i64 first, const float* sums) {
      auto index = static_cast<Index>(first);
      const Index column_index = take(index, p.columns);
      const Index batch_index = index / static_cast<Index>(p.m);
      Channel channels[count];
#pragma unroll
      for (int i = 0; i < count; ++i) channels[i] = channel(batch_index, column_index + i);
      write<count, false>({}, batch(batch_index), index - batch_index * static_cast<Index>(p.m), column_index, sums,
                          channels);
    });
  }
};

}  // namespace strop::gpu
