// The Hopper kernel's way from sums to the output. Each warp handles its own strips of 16 rows, so none waits for
// another.
#pragma once

#include "cuda/sm90_gemm/pipeline.cuh"
#include "gpu/device/epilogue.cuh"

namespace strop::cuda {

inline constexpr int strips = spec.consumer_rows() / 64;

/// A thread's sums: for each strip and each group of 8 columns, two columns in each of two rows.
using Sums = float[strips][spec.tile_n / 2];

/// A tile's scale or bias, spread over a warp's lanes. It is loaded before the main loop and first used after it, so
/// its latency is hidden.
template <DType type, bool present>
class ColumnValues {
  static constexpr int blocks = ceil_div(spec.tile_n, 64);

 public:
  __forceinline__ ColumnValues(const void* data, i64 stride, int first, int end) {
#pragma unroll
    for (int i = 0; present && i < 2 * blocks; ++i) {
      const int column = smaller<int>(first + i / 2 * 64 + threadIdx.x % warp_size * 2 + i % 2, end - 1);
      held_[i / 2][i % 2] = static_cast<const Storage<type>*>(data)[column * stride];
    }
  }

  /// The values for this thread's two columns of a group of 8.
  __forceinline__ Vector<float, 2> pair(int group) const {
    if constexpr (!present) return {};
    Storage<type> first = held_[0][0];
    Storage<type> second = held_[0][1];
#pragma unroll
    for (int block = 1; block < blocks; ++block) {
      if (group / 8 == block) first = held_[block][0], second = held_[block][1];
    }
    const int lane = group % 8 * 4 + threadIdx.x % 4;
    if constexpr (type == f32) {
      return {isa::shuffle(first, lane), isa::shuffle(second, lane)};
    } else {
      const u32 word = isa::shuffle(u32{first} | u32{second} << 16, lane);
      return {unpack<type>(word, 0), unpack<type>(word, 1)};
    }
  }

 private:
  Storage<type> held_[blocks][2];
};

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
 public:
  static constexpr DType out_type = spec.epilogue.out;
  static constexpr bool rectify = Epilogue<spec.epilogue>::rectify;

  /// `row` is the first of the warp's first strip.
  __forceinline__ Finisher(const Sm90Params& p, const Tile& tile, int row)
      : p(p),
        tile(tile),
        row_(row),
        scale_(p.epilogue.scale, p.epilogue.scale_stride, first_channel() + tile.column, first_channel() + p.n),
        bias_(p.epilogue.bias, p.epilogue.bias_stride, first_channel() + tile.column, first_channel() + p.n) {}

  __forceinline__ int first_row(int strip) const { return row_ + strip * 64; }
  __forceinline__ int own_row(int strip, int half) const {
    return first_row(strip) + threadIdx.x % warp_size / 4 + half * 8;
  }
  __forceinline__ int own_column(int group) const { return tile.column + group * 8 + threadIdx.x % 4 * 2; }
  __forceinline__ RowPlace place(int row) const { return {p, tile, row}; }

  __forceinline__ bool reads_addend() const { return Epilogue<spec.epilogue>{p.epilogue}.reads_addend(); }

  /// Applies the epilogue to a thread's four sums of one group.
  __forceinline__ void finish(float* four, int group, const float (&addend)[2][2]) const {
    const Vector<float, 2> scale = scale_.pair(group);
    const Vector<float, 2> bias = bias_.pair(group);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      four[i] =
          Epilogue<spec.epilogue>{p.epilogue}.finish(four[i], {scale.at[i % 2], bias.at[i % 2]}, addend[i / 2][i % 2]);
    }
  }

  /// The same with the addend straight from global memory.
  __forceinline__ void finish(float* four, int strip, int group) const {
    float addend[2][2] = {};
#pragma unroll
    for (int half = 0; reads_addend() && half < 2; ++half)
      load_addend(addend[half], place(own_row(strip, half)), own_column(group));
    finish(four, group, addend);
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
  ColumnValues<spec.epilogue.scale, spec.epilogue.has_scale> scale_;
  ColumnValues<spec.epilogue.bias, spec.epilogue.has_bias> bias_;
};

/// A warp's slots in shared memory, through which whole rows reach the output.
class Stager {
  using Element = Storage<Finisher::out_type>;
  using Words = Vector<u32, 4>;
  static constexpr bool transposed = spec.stores == Sm90Stores::along_rows;
  static constexpr bool stages_addend = spec.addend == Sm90Addend::staged;
  static constexpr int element_bytes = sizeof(Element);
  static constexpr int slot_bytes = 16 * spec.chunk_bytes();
  static constexpr int groups = spec.chunk_columns() / 8;

 public:
  __forceinline__ Stager(const Sm90Params& p, const TensorMap& map, int warp)
      : map_(map), slots_(isa::shared_memory() + p.layout.staging + warp * spec.chunk_slots() * slot_bytes) {}

  /// Before a tile's main loop. A staged addend has a slot for each chunk.
  __forceinline__ void open(const Finisher& finisher) const {
    if constexpr (stages_addend) {
      constexpr int vectors = spec.chunk_bytes() / 16;
      close();
      __syncwarp();
#pragma unroll
      for (int strip = 0; strip < strips; ++strip) {
#pragma unroll 1
        for (u32 i = lane(); i < 16 * vectors; i += warp_size) {
          const RowPlace row = finisher.place(finisher.first_row(strip) + i / vectors);
          const int first = finisher.tile.column + i % vectors * 8;
          const u16* from = static_cast<const u16*>(finisher.p.epilogue.addend) + row.addend + first;
#pragma unroll
          for (int group = 0; group < spec.tile_n / 8; group += groups) {
            isa::copy_async<16>(own_slot(strip, group) + place(i / vectors, i % vectors * 16), from + group * 8,
                                finisher.reads_addend() && row.valid && first + group * 8 < finisher.p.n);
          }
        }
      }
      isa::commit_copies();
    }
  }

  __forceinline__ void write(const Finisher& finisher, Sums& sums) {
    if constexpr (stages_addend) {
      isa::await_copies<0>();
      __syncwarp();
    }
#pragma unroll
    for (int strip = 0; strip < strips; ++strip) {
#pragma unroll
      for (int group = 0; group < spec.tile_n / 8; group += groups) {
        const int row = finisher.first_row(strip);
        const int column = finisher.tile.column + group * 8;
        if (row >= finisher.p.m || column >= finisher.p.n) continue;
        float* values = &sums[strip][4 * group];
        char* slot =
            stages_addend ? finish_in_slot(finisher, values, strip, group) : finish(finisher, values, strip, group);
        drain(slot, finisher, row, column);
      }
    }
  }

  /// Shared memory must outlast the stores that read it.
  __forceinline__ void close() const {
    if constexpr (spec.box_stores()) isa::await_store_reads<0>();
  }

 private:
  static __forceinline__ int lane() { return threadIdx.x % warp_size; }

  /// Where the copy engine expects this byte of this row.
  static __forceinline__ int place(int row, int byte) {
    constexpr int mask = spec.chunk_bytes() == 128 ? 0x70 : spec.chunk_bytes() == 64 ? 0x30 : 0;
    return row * spec.chunk_bytes() + (byte ^ (row * spec.chunk_bytes() >> 3 & mask));
  }

  /// A transposed slot holds 32 bytes for each column, of which `half` picks 16.
  static __forceinline__ int transposed_place(int column, int half) {
    return column * 32 + (half ^ (column / 4 & 1)) * 16;
  }

  __forceinline__ char* next_slot() {
    if constexpr (spec.box_stores()) isa::await_store_reads<spec.chunk_slots() - 1>();
    __syncwarp();
    slot_ = slot_ + 1 == spec.chunk_slots() ? 0 : slot_ + 1;
    return slots_ + slot_ * slot_bytes;
  }

  __forceinline__ char* own_slot(int strip, int group) const {
    return slots_ + (strip * spec.tile_n / 8 + group) / groups * slot_bytes;
  }

  /// These two finish a chunk, and give the slot that holds it.
  __forceinline__ char* finish(const Finisher& finisher, float* values, int strip, int first_group) {
#pragma unroll
    for (int i = 0; i < groups; ++i) finisher.finish(values + 4 * i, strip, first_group + i);
    char* slot = next_slot();
#pragma unroll
    for (int i = 0; i < groups; i += 2) fill(slot, values + 4 * i, i);
    return slot;
  }

  __forceinline__ char* finish_in_slot(const Finisher& finisher, float* values, int strip, int first_group) const {
    char* slot = own_slot(strip, first_group);
#pragma unroll
    for (int i = 0; i < groups; i += 2) {
      u32 words[4];
      isa::load_matrices(words, slot + place(lane() % 16, (i + lane() / 16) * 16));
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        float addend[2][2];
#pragma unroll
        for (int e = 0; e < 4; ++e) addend[e / 2][e % 2] = unpack<spec.epilogue.addend>(words[2 * j + e / 2], e % 2);
        finisher.finish(values + 4 * (i + j), first_group + i + j, addend);
      }
      fill(slot, values + 4 * i, i);
    }
    return slot;
  }

  /// Stores two groups of a chunk, from `first` on.
  static __forceinline__ void fill(char* slot, const float* values, int first) {
    if constexpr (element_bytes == 2) {
      u32 words[4];
#pragma unroll
      for (int j = 0; j < 4; ++j)
        words[j] = isa::pack<Finisher::out_type, Finisher::rectify>(values[2 * j], values[2 * j + 1]);
      const int group = first + lane() / 16;
      const int at =
          transposed ? transposed_place(group * 8 + lane() % 8, lane() / 8 % 2) : place(lane() % 16, group * 16);
      isa::store_matrices<transposed>(isa::shared_address(slot) + at, words);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float pair[] = {values[2 * i], values[2 * i + 1]};
        store<f32, Finisher::rectify>(slot + place(lane() / 4 + i % 2 * 8, (first + i / 2) * 32 + lane() % 4 * 8), 0,
                                      pair);
      }
    }
  }

  __forceinline__ void drain(const char* slot, const Finisher& finisher, int row, int column) const {
    const Sm90Params& p = finisher.p;
    if constexpr (spec.box_stores()) isa::publish_shared();
    __syncwarp();
    if constexpr (spec.box_stores()) {
      const Tile& tile = finisher.tile;
      if (lane() == 0)
        isa::store_box(map_, isa::shared_address(slot), {column, row, tile.outer_batch, tile.inner_batch});
    } else if constexpr (transposed) {
      drain_columns(slot, finisher, row, column);
    } else if constexpr (spec.scattered) {
      drain_rows<Choose<spec.stores == Sm90Stores::elements, Element, Words>::Type>(slot, finisher, row, column);
    } else {
      const int rows = smaller(16, p.m - row);
#pragma unroll 1
      for (int j = lane(); j < smaller(spec.chunk_columns(), p.n - column); j += warp_size) {
        Element* out = output(p) + finisher.place(row).out + (column + j) * p.out_strides.column;
#pragma unroll 8
        for (int i = 0; i < rows; ++i, out += p.out_strides.row) {
          *out = *reinterpret_cast<const Element*>(slot + place(i, j * element_bytes));
        }
      }
    }
  }

  static __forceinline__ Element* output(const Sm90Params& p) { return static_cast<Element*>(p.epilogue.out); }

  /// Each lane finds one row, and tells those that write it.
  template <class Unit>
  static __forceinline__ void drain_rows(const char* slot, const Finisher& finisher, int row, int column) {
    constexpr int units = spec.chunk_bytes() / sizeof(Unit);
    constexpr int unit_columns = sizeof(Unit) / element_bytes;
    const RowPlace own = finisher.place(row + lane() % 16);
    const u64 start = own.valid ? reinterpret_cast<u64>(output(finisher.p) + own.out + column) : 0;
#pragma unroll 4
    for (u32 i = lane(), pass = 0; pass < units / 2; ++pass, i += warp_size) {
      const u64 to = isa::shuffle(start, i / units);
      if (to == 0 || column + i % units * unit_columns >= finisher.p.n) continue;
      const Unit unit = *reinterpret_cast<const Unit*>(slot + place(i / units, i % units * sizeof(Unit)));
      *isa::in_global_memory(reinterpret_cast<Unit*>(to) + i % units) = unit;
    }
  }

  static __forceinline__ void drain_columns(const char* slot, const Finisher& finisher, int row, int column) {
    const RowPlace own = finisher.place(row + lane() % 2 * 8);
#pragma unroll
    for (int pass = 0; pass < groups / 2; ++pass) {
      const int j = pass * 16 + lane() / 2;
      if (!own.valid || column + j >= finisher.p.n) continue;
      *reinterpret_cast<Words*>(output(finisher.p) + own.out + (column + j) * finisher.p.out_strides.column) =
          *reinterpret_cast<const Words*>(slot + transposed_place(j, lane() % 2));
    }
  }

  const TensorMap& map_;
  char* slots_;
  int slot_ = 0;
};

/// Adds up a cluster's sums in the order of its ranks. A warp's groups are dealt out to the blocks like cards; each is
/// sent to its owner, over the ring that is no longer needed, and the owner finishes it.
__forceinline__ void reduce_and_write(const Finisher& finisher, const Sums& sums, int warp) {
  constexpr int groups = spec.tile_n / 8;
  constexpr int group_bytes = warp_size * 4 * sizeof(float);
  const Sm90Params& p = finisher.p;
  const int splits = p.depth.splits;
  const int rank = isa::rank_in_cluster();
  char* inbox =
      isa::shared_memory() + warp * (strips * groups + splits - 1) * group_bytes + threadIdx.x % warp_size * 16;

  isa::meet_cluster();
  u32 address = isa::shared_address(inbox) + rank * group_bytes;
  int owner = 0;
#pragma unroll
  for (int i = 0; i < strips * groups; ++i) {
    if (finisher.first_row(i / groups) < p.m)
      isa::store_remote(isa::in_block(owner, address), &sums[i / groups][i % groups * 4]);
    if (++owner == splits) owner = 0, address += splits * group_bytes;
  }
  isa::sync_cluster();

#pragma unroll 1
  for (int i = rank; i < strips * groups && finisher.first_row(i / groups) < p.m; i += splits) {
    float total[4] = {};
#pragma unroll 2
    for (int source = 0; source < splits; ++source, inbox += group_bytes) {
      float part[4];
      load<f32>(part, inbox, 0);
#pragma unroll
      for (int j = 0; j < 4; ++j) total[j] += part[j];
    }
    finisher.finish(total, i / groups, i % groups);
    const int column = finisher.own_column(i % groups);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const RowPlace row = finisher.place(finisher.own_row(i / groups, half));
      if (!row.valid || column >= p.n) continue;
      const float pair[] = {total[2 * half], total[2 * half + 1]};
      const i64 at = row.out + column * p.out_strides.column;
      if ((spec.box_stores() || spec.stores == Sm90Stores::along_columns) && column + 1 < p.n) {
        store<Finisher::out_type, Finisher::rectify>(p.epilogue.out, at, pair);
        continue;
      }
      store<Finisher::out_type, Finisher::rectify>(p.epilogue.out, at, pair[0]);
      if (column + 1 < p.n)
        store<Finisher::out_type, Finisher::rectify>(p.epilogue.out, at + p.out_strides.column, pair[1]);
    }
  }
}

}  // namespace strop::cuda
