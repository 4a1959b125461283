// The Hopper kernel's outputs on their way through shared memory.
#pragma once

#include "cuda/hopper/staged_rows.cuh"
#include "cuda/sm90_gemm/output.cuh"

namespace strop::cuda {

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
    if constexpr (spec.writes_scales) {
      write_quantised(finisher, sums);
    } else if constexpr (spec.stores >= Sm90Stores::fragments) {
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
        if (row >= end_row(finisher.p, finisher.tile) || column >= finisher.p.n) continue;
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
    if constexpr (spec.epilogue.gated) finisher.gate<groups / 2>(chunk);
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
      if (spec.grouped && row + 16 > tile.end_row) {
        // A box would reach into the next group. This slot then counts for no store, so none may be left behind it.
        slot.write_rows<Slot::Words>(p.n / shrinking - column, start_of);
        close();
      } else if (lane() == 0) {
        isa::store_box(map_, isa::shared_address(slot.data), {column, row, tile.outer_batch, tile.inner_batch});
      }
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

}  // namespace strop::cuda
