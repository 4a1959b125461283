// The Hopper kernel's way from sums to the output. Each warp handles its own strips of 16 rows, so none waits for
// another.
#pragma once

#include "cuda/sm90_gemm/scales.cuh"
#include "gpu/device/epilogue.cuh"
#include "gpu/device/quantise.cuh"

namespace strop::cuda {

using Strip = Sums<16, spec.tile_n>;
using Strips = Strip[strips];

/// Where a row of a tile's batch starts.
struct RowPlace {
  bool valid;
  i64 out, addend;

  __forceinline__ RowPlace(const Sm90Params& p, const Tile& tile, int row)
      : valid(row < end_row(p, tile)), out(start(p.out_strides, tile)), addend(start(p.addend_strides, tile)) {
#pragma unroll
    for (int dim = 0; spec.scattered && dim < spec.windows; ++dim) {
      auto [outer, pixel] = p.pixels.extent[dim].divide(row);
      if constexpr (phased) {
        pixel = pixel * extended(p).out_spacing[dim] + phase_of(p, tile, dim).first_pixel;
        valid &= pixel < extended(p).out_extent[dim];
      }
      out += pixel * extended(p).out_pixel_strides[dim];
      addend += pixel * extended(p).addend_pixel_strides[dim];
      row = outer;
    }
    out += row * p.out_strides.row;
    addend += row * p.addend_strides.row;
  }

 private:
  static __forceinline__ i64 start(const Sm90Strides& strides, const Tile& tile) {
    return tile.outer_batch * strides.outer_batch + tile.inner_batch * strides.inner_batch;
  }
};

/// Finishes one warp's part of one tile.
class Finisher {
  using Steps = Epilogue<spec.epilogue>;
  static constexpr DType held_type = spec.epilogue.held_type();

 public:
  static constexpr DType out_type = spec.epilogue.out;
  static constexpr bool rectify = Steps::rectify;

  /// `row` is the first of the warp's first strip.
  __forceinline__ Finisher(const Sm90Params& p, const Tile& tile, int row)
      : p(p), tile(tile), row_(row), scales_(p, tile, row) {
#pragma unroll
    for (int i = 0; spec.swapped && i < strips * Fragment::own_rows; ++i)
      row_channels_[i / 2][i % 2] = Steps{p.epilogue}.channel(smaller(own_row(i / 2, i % 2), p.m - 1));
#pragma unroll
    for (int i = 0; !spec.swapped && i < Steps::held; ++i) {
      held_[i].fill([&](int column) {
        return Steps{p.epilogue}.channel<held_type>(first_channel() + smaller(tile.column + column, p.n - 1)).at[i];
      });
    }
  }

  __forceinline__ int first_row(int strip) const { return row_ + strip * 64; }
  __forceinline__ int own_row(int strip, int i) const { return first_row(strip) + Fragment::row(i); }
  __forceinline__ int own_column(int group) const {
    return tile.column + group * Fragment::columns + Fragment::column(0);
  }
  __forceinline__ RowPlace place(int row) const { return {p, tile, row}; }

  __forceinline__ bool reads_addend() const { return Steps{p.epilogue}.reads_addend(); }

  /// Applies the epilogue to the fragment that has this place along its strip.
  __forceinline__ void finish(Fragment& sums, int strip, int group, const Fragment& addend) const {
    scales_.apply(sums, strip, group);
    Steps::Channel channels[Fragment::own_columns];
#pragma unroll
    for (int i = 0; !spec.swapped && i < Steps::held; ++i) {
      const Vector<float, 2> pair = held_[i].of(group);
      channels[0].at[i] = pair.at[0], channels[1].at[i] = pair.at[1];
    }
#pragma unroll
    for (int i = 0; i < Fragment::own_rows; ++i) {
#pragma unroll
      for (int j = 0; j < Fragment::own_columns; ++j)
        sums(i, j) = Steps{p.epilogue}.finish(
            sums(i, j), spec.swapped ? row_channels_[strips > 1 ? strip : 0][i] : channels[j], addend(i, j));
    }
  }

  /// The same with the addend straight from global memory.
  __forceinline__ void finish(Fragment& sums, int strip, int group) const {
    Fragment addend{};
#pragma unroll
    for (int i = 0; reads_addend() && i < Fragment::own_rows; ++i) {
      float pair[2] = {};
      load_addend(pair, place(own_row(strip, i)), own_column(group));
      addend(i, 0) = pair[0], addend(i, 1) = pair[1];
    }
    finish(sums, strip, group, addend);
  }

  /// Finishes a fragment, and stores it straight from the registers.
  __forceinline__ void write(Fragment& sums, int strip, int group) const {
    finish(sums, strip, group);
    const int column = own_column(group);
#pragma unroll
    for (int half = 0; half < Fragment::own_rows; ++half) {
      const RowPlace row = place(own_row(strip, half));
      if (!row.valid || column >= p.n) continue;
      if constexpr (spec.epilogue.gated) {
        store<out_type>(p.epilogue.out, row.out + column / 2, gated(sums, half));
        continue;
      }
      const float pair[] = {sums(half, 0), sums(half, 1)};
      const i64 at = row.out + column * p.out_strides.column;
      if ((spec.stores <= Sm90Stores::along_columns || spec.stores == Sm90Stores::bytes) && column + 1 < p.n) {
        store<out_type, rectify>(p.epilogue.out, at, pair);
        continue;
      }
      store<out_type, rectify>(p.epilogue.out, at, pair[0]);
      if (column + 1 < p.n) store<out_type, rectify>(p.epilogue.out, at + p.out_strides.column, pair[1]);
    }
  }

  __forceinline__ float gated(const Fragment& sums, int row) const {
    return Steps{p.epilogue}.gated(sums(row, 0), sums(row, 1));
  }

  /// Twice `count` finished fragments shrink to the first `count`.
  template <int count>
  __forceinline__ void gate(Fragment* sums) const {
#pragma unroll
    for (int i = 0; i < 2 * count; i += 2)
      sums[i / 2] = halved({gated(sums[i], 0), gated(sums[i], 1)}, {gated(sums[i + 1], 0), gated(sums[i + 1], 1)});
  }

  const Sm90Params& p;
  const Tile tile;

 private:
  __forceinline__ int first_channel() const { return tile.inner_batch * p.columns_per_batch; }

  __forceinline__ void load_addend(float (&pair)[2], RowPlace row, int column) const {
    constexpr DType type = spec.epilogue.addend;
    if (!row.valid || column >= p.n) return;
    if constexpr (spec.addend != Sm90Addend::elements) {
      load<type>(pair, p.epilogue.addend, row.addend + column);
    } else {
      const i64 at = row.addend + column * p.addend_strides.column;
      pair[0] = load<type>(p.epilogue.addend, at);
      if (column + 1 < p.n) pair[1] = load<type>(p.epilogue.addend, at + p.addend_strides.column);
    }
  }

  int row_;
  LineScales scales_;
  ColumnValues<held_type, spec.tile_n> held_[larger(Steps::held, 1)];
  Steps::Channel row_channels_[strips][Fragment::own_rows];
};

/// Quantises each row's blocks of columns, and stores them straight from the registers.
template <int columns>
__forceinline__ void write_quantised(const Finisher& finisher, Sums<16, columns> (&sums)[strips]) {
  constexpr int shrinking = spec.epilogue.gated ? 2 : 1;
  constexpr int groups = Sm90Spec::scaled_columns / Fragment::columns;
  const Sm90ScaledParams& p = scaled(finisher.p);
#pragma unroll
  for (int i = 0; i < strips * Strip::across; i += groups * shrinking) {
    const int strip = i / Strip::across, first = i % Strip::across;
    const int column = finisher.tile.column / shrinking + first / shrinking * Fragment::columns;
    const int count = p.n / shrinking - column - Fragment::column(0);  // From this lane's first on.
    Fragment* const block = &sums[strip].fragments[0][first];
#pragma unroll
    for (int j = 0; j < groups * shrinking; ++j) finisher.finish(block[j], strip, first + j);
    if constexpr (spec.epilogue.gated) finisher.gate<groups>(block);
#pragma unroll
    for (int half = 0; half < Fragment::own_rows; ++half) {
      float size = 0;
#pragma unroll
      for (int j = 0; j < 2 * groups; ++j) {
        float& value = block[j / 2](half, j % 2);
        if constexpr (Finisher::rectify) value = isa::at_least(value, 0);
        if (j / 2 * Fragment::columns < count) size = LargerSize()(size, value);
      }
      const float scale = plugin::scale_for(Finisher::out_type, reduce_row_lanes(size, LargerSize()));
      const int row = finisher.own_row(strip, half);
      const RowPlace place = finisher.place(row);
      if (!place.valid || count <= 0) continue;
      const Sm90Strides& strides = p.out_scale_strides;
      if (Fragment::lane_in_row() == 0)
        p.out_scales[finisher.tile.inner_batch * strides.inner_batch + row * strides.row +
                     column / Sm90Spec::scaled_columns * strides.column] = scale;
      const float inverse = 1 / scale;
#pragma unroll
      for (int j = 0; j < groups; ++j) {
        const float pair[] = {block[j](half, 0) * inverse, block[j](half, 1) * inverse};
        if (j * Fragment::columns < count)
          store<Finisher::out_type>(p.epilogue.out, place.out + column + j * Fragment::columns + Fragment::column(0),
                                    pair);
      }
    }
  }
}

/// Adds up a cluster's sums in the order of its ranks. A warp's groups are dealt out to the blocks like cards; each is
/// sent to its owner, over the ring that is no longer needed, and the owner finishes it.
__forceinline__ void reduce_and_write(const Finisher& finisher, const Strips& sums, int warp) {
  constexpr int groups = Strip::across;
  constexpr int group_bytes = warp_size * sizeof(Fragment);
  const Sm90Params& p = finisher.p;
  const int splits = p.depth.splits;
  const int rank = isa::rank_in_cluster();
  char* inbox = isa::shared_memory() + warp * (strips * groups + splits - 1) * group_bytes + lane() * sizeof(Fragment);

  isa::meet_cluster();
  u32 address = isa::shared_address(inbox) + rank * group_bytes;
  int owner = 0;
#pragma unroll
  for (int i = 0; i < strips * groups; ++i) {
    if (finisher.first_row(i / groups) < p.m)
      isa::store_remote(isa::in_block(owner, address), sums[i / groups].fragments[0][i % groups].at);
    if (++owner == splits) owner = 0, address += splits * group_bytes;
  }
  isa::sync_cluster();

#pragma unroll 1
  for (int i = rank; i < strips * groups && finisher.first_row(i / groups) < p.m; i += splits) {
    Fragment total{};
#pragma unroll 2
    for (int source = 0; source < splits; ++source, inbox += group_bytes) {
      Fragment part;
      load<f32>(part.at, inbox, 0);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        total.at[j] = spec.sums_integers() ? __uint_as_float(__float_as_uint(total.at[j]) + __float_as_uint(part.at[j]))
                                           : total.at[j] + part.at[j];
      }
    }
    finisher.write(total, i / groups, i % groups);
  }
}

}  // namespace strop::cuda
