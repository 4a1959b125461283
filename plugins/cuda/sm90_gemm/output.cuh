// The Hopper kernel's way from sums to the output. Each warp handles its own strips of 16 rows, so none waits for
// another.
#pragma once

#include "cuda/hopper/staged_rows.cuh"
#include "cuda/sm90_gemm/pipeline.cuh"
#include "gpu/device/epilogue.cuh"

namespace strop::cuda {

inline constexpr int strips = spec.consumer_rows() / 64;

using Strip = Sums<16, spec.tile_n>;
using Strips = Strip[strips];

/// Where a row of a tile's batch starts.
struct RowPlace {
  bool valid;
  i64 out, addend;

  __forceinline__ RowPlace(const Sm90Params& p, const Tile& tile, int row)
      : valid(row < p.m), out(start(p.out_strides, tile)), addend(start(p.addend_strides, tile)) {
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
  __forceinline__ Finisher(const Sm90Params& p, const Tile& tile, int row) : p(p), tile(tile), row_(row) {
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
      if ((spec.box_stores() || spec.stores == Sm90Stores::along_columns) && column + 1 < p.n) {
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
  ColumnValues<held_type, spec.tile_n> held_[larger(Steps::held, 1)];
  Steps::Channel row_channels_[strips][Fragment::own_rows];
};

/// A warp's slots in shared memory, through which whole rows reach the output.
class Stager {
  using Slot = StagedRows<Finisher::out_type, spec.chunk_bytes(), spec.stores == Sm90Stores::along_rows>;
  static constexpr bool stages_addend = spec.addend == Sm90Addend::staged;
  static constexpr int shrinking = spec.tile_n / spec.out_columns();
  static constexpr int groups = Slot::columns / Fragment::columns * shrinking;  ///< Of sums, in a chunk.

 public:
  __forceinline__ Stager(const Sm90Params& p, const TensorMap& map, int warp)
      : map_(map), slots_(isa::shared_memory() + p.staging + warp * spec.chunk_slots() * Slot::bytes) {}

  /// Before a tile's main loop. A staged addend has a slot for each chunk.
  __forceinline__ void open(const Finisher& finisher) const {
    if constexpr (stages_addend) {
      close();
      __syncwarp();
#pragma unroll
      for (int strip = 0; strip < strips; ++strip) {
        Slot::for_each_vector([&](u32 within, u32 byte) {
          const RowPlace row = finisher.place(finisher.first_row(strip) + within);
          const int first = finisher.tile.column + byte / 2;
          const u16* from = static_cast<const u16*>(finisher.p.epilogue.addend) + row.addend + first;
#pragma unroll
          for (int group = 0; group < Strip::across; group += groups) {
            isa::copy_async<16>(own_slot(strip, group).at(within, byte), from + group * 8,
                                finisher.reads_addend() && row.valid && first + group * 8 < finisher.p.n);
          }
        });
      }
      isa::commit_copies();
    }
  }

  __forceinline__ void write(const Finisher& finisher, Strips& sums) {
    if constexpr (spec.stores == Sm90Stores::fragments) {
#pragma unroll
      for (int i = 0; i < strips * Strip::across; ++i)
        finisher.write(sums[i / Strip::across].fragments[0][i % Strip::across], i / Strip::across, i % Strip::across);
    } else {
      stage(finisher, sums);
    }
  }

  /// Shared memory must outlast the stores that read it.
  __forceinline__ void close() const {
    if constexpr (spec.box_stores()) isa::await_store_reads<0>();
  }

 private:
  __forceinline__ void stage(const Finisher& finisher, Strips& sums) {
    if constexpr (stages_addend) {
      isa::await_copies<0>();
      __syncwarp();
    }
#pragma unroll
    for (int strip = 0; strip < strips; ++strip) {
#pragma unroll
      for (int group = 0; group < Strip::across; group += groups) {
        const int row = finisher.first_row(strip);
        const int column = finisher.tile.column + group * Fragment::columns;
        if (row >= finisher.p.m || column >= finisher.p.n) continue;
        Fragment* chunk = &sums[strip].fragments[0][group];
        const Slot slot =
            stages_addend ? finish_in_slot(finisher, chunk, strip, group) : finish(finisher, chunk, strip, group);
        drain(slot, finisher, row, column / shrinking);
        if constexpr (spec.cell != 0) summarise<larger(spec.cell, 1)>(slot, finisher.p, row, column);
      }
    }
  }

  __forceinline__ Slot next_slot() {
    if constexpr (spec.box_stores()) isa::await_store_reads<spec.chunk_slots() - 1>();
    __syncwarp();
    slot_ = slot_ + 1 == spec.chunk_slots() ? 0 : slot_ + 1;
    return {slots_ + slot_ * Slot::bytes};
  }

  __forceinline__ Slot own_slot(int strip, int group) const {
    return {slots_ + (strip * Strip::across + group) / groups * Slot::bytes};
  }

  /// These two finish a chunk, and give the slot that holds it.
  __forceinline__ Slot finish(const Finisher& finisher, Fragment* chunk, int strip, int first_group) {
#pragma unroll
    for (int i = 0; i < groups; ++i) finisher.finish(chunk[i], strip, first_group + i);
#pragma unroll
    for (int i = 0; spec.epilogue.gated && i < groups; i += 2) {
      chunk[i / 2] = halved({finisher.gated(chunk[i], 0), finisher.gated(chunk[i], 1)},
                            {finisher.gated(chunk[i + 1], 0), finisher.gated(chunk[i + 1], 1)});
    }
    const Slot slot = next_slot();
#pragma unroll
    for (int i = 0; i < groups / shrinking; i += 2) slot.put<Finisher::rectify>(chunk + i, i);
    return slot;
  }

  __forceinline__ Slot finish_in_slot(const Finisher& finisher, Fragment* chunk, int strip, int first_group) const {
    const Slot slot = own_slot(strip, first_group);
#pragma unroll
    for (int i = 0; i < groups; i += 2) {
      Fragment addend[2];
      slot.get<spec.epilogue.addend>(addend, i);
#pragma unroll
      for (int j = 0; j < 2; ++j) finisher.finish(chunk[i + j], strip, first_group + i + j, addend[j]);
      slot.put<Finisher::rectify>(chunk + i, i);
    }
    return slot;
  }

  __forceinline__ void drain(Slot slot, const Finisher& finisher, int row, int column) const {
    const Sm90Params& p = finisher.p;
    const i64 across = p.out_strides.column;
    auto* const out = static_cast<Slot::Element*>(p.epilogue.out);
    const auto start_of = [&](int within) {
      const RowPlace own = finisher.place(row + within);
      return own.valid ? out + own.out + column * (spec.stores == Sm90Stores::along_rows ? across : 1) : nullptr;
    };
    if constexpr (spec.box_stores()) isa::publish_shared();
    __syncwarp();
    if constexpr (spec.box_stores()) {
      const Tile& tile = finisher.tile;
      if (lane() == 0)
        isa::store_box(map_, isa::shared_address(slot.data), {column, row, tile.outer_batch, tile.inner_batch});
    } else if constexpr (spec.stores == Sm90Stores::along_rows) {
      const int end = spec.spared == 0 ? p.n : smaller(p.n, finisher.tile.column + spec.tile_n - spec.spared);
      slot.write_columns(end - column, across, start_of);
    } else if constexpr (spec.scattered) {
      slot.write_rows<Choose<spec.stores == Sm90Stores::elements, Slot::Element, Slot::Words>::Type>(p.n - column,
                                                                                                     start_of);
    } else {
      slot.write_elements(out + finisher.place(row).out + column * across, smaller(16, p.m - row), p.n - column,
                          p.out_strides.row, across);
    }
  }

  /// A slot's rows are one run of pixels.
  template <int cell>
  static __forceinline__ void summarise(Slot slot, const Sm90Params& p, int row, int column) {
    const i64 first = (i64{row} / 16 * p.n + column) / cell;
    slot.summarise<cell>([&](int within, float mean, float deviation) {
      const float pair[] = {mean, deviation};
      if (column + within < p.n) store<f32>(p.statistics, 2 * (first + within / cell), pair);
    });
  }

  const TensorMap& map_;
  char* slots_;
  int slot_ = 0;
};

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
      for (int j = 0; j < 4; ++j) total.at[j] += part.at[j];
    }
    finisher.write(total, i / groups, i % groups);
  }
}

}  // namespace strop::cuda
