#pragma once

#include "cuda/hopper/ptx.cuh"
#include "gpu/device/tile.cuh"

namespace strop::cuda {

/// A warp's 16 rows of outputs in shared memory, on their way from fragments to whole lines of global memory. They lie
/// as the copy engine expects them, or `transposed`, with 32 bytes for each column. The whole warp makes each call.
template <DType type, int row_bytes, bool transposed>
struct StagedRows {
  using Element = Storage<type>;
  using Words = Vector<u32, 4>;
  static constexpr int bytes = 16 * row_bytes;
  static constexpr int element_bytes = sizeof(Element);
  static constexpr int columns = row_bytes / element_bytes;

  char* data;

  __forceinline__ char* at(int row, int byte) const {
    constexpr int mask = row_bytes == 128 ? 0x70 : row_bytes == 64 ? 0x30 : 0;
    return data + (row * row_bytes + (byte ^ (row * row_bytes >> 3 & mask)));
  }

  /// Stores two neighbouring fragments, of which the first has this place along the rows.
  template <bool rectify>
  __forceinline__ void put(const Fragment* two, int first) const {
    if constexpr (element_bytes == 2) {
      using Address = MatrixAddress<Side::a, !transposed>;
      u32 words[4];
      to_factor<type, rectify>(words, two);
      const char* to = transposed ? column_at(first * 8 + Address::depth(), Address::line_block())
                                  : at(Address::line(), (first + Address::depth_block()) * 16);
      isa::store_matrices<transposed>(isa::shared_address(data) + static_cast<int>(to - data), words);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float pair[] = {two[i / 2](i % 2, 0), two[i / 2](i % 2, 1)};
        store<f32, rectify>(at(Fragment::row(i % 2), (first + i / 2) * 32 + Fragment::column(0) * 4), 0, pair);
      }
    }
  }

  /// The way back, for values of any 16-bit type.
  template <DType held>
  __forceinline__ void get(Fragment (&two)[2], int first) const {
    using Address = MatrixAddress<Side::a, true>;
    u32 words[4];
    isa::load_matrices(words, at(Address::line(), (first + Address::depth_block()) * 16));
#pragma unroll
    for (int i = 0; i < 8; ++i) two[i / 4].at[i % 4] = unpack<held>(words[i / 2], i % 2);
  }

  /// Deals out the vectors of 16 bytes, as `visit(row, byte)`.
  template <class Visit>
  static __forceinline__ void for_each_vector(Visit visit) {
    constexpr int vectors = row_bytes / 16;
#pragma unroll 1
    for (u32 i = lane(); i < 16 * vectors; i += warp_size) visit(i / vectors, i % vectors * 16);
  }

  /// Gives `take(column, mean, deviation)` for each `cell` neighbouring columns, over all the rows. Squares are taken
  /// around a column's first value, so little cancels, and equal values have exactly that mean.
  template <int cell, class Take>
  __forceinline__ void summarise(Take take) const {
#pragma unroll
    for (int first = 0; first < columns; first += 2 * warp_size) {
      const int column = first + 2 * lane();
      float pivots[2], means[2] = {}, variances[2] = {};
#pragma unroll
      for (int row = 0; row < 16; ++row) {
        float pair[2];
        load<type>(pair, at(row, smaller(column, columns - 2) * element_bytes), 0);
#pragma unroll
        for (int j = 0; j < 2; ++j) {
          if (row == 0) pivots[j] = pair[j];
          const float distance = pair[j] - pivots[j];
          means[j] += distance, variances[j] = fmaf(distance, distance, variances[j]);
        }
      }
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        const float shift = means[j] / 16;
        means[j] = pivots[j] + shift, variances[j] = fabsf(fmaf(-shift, shift, variances[j] / 16));
      }
      const auto merge = [&](float mean, float variance) {
        const float half = (mean - means[0]) / 2;
        means[0] += half, variances[0] = fmaf(half, half, (variances[0] + variance) / 2);
      };
      if constexpr (cell > 1) merge(means[1], variances[1]);
#pragma unroll
      for (int apart = 1; apart < cell / 2; apart *= 2)
        merge(isa::shuffle(means[0], lane() ^ apart), isa::shuffle(variances[0], lane() ^ apart));
      if (column < columns && column % cell == 0) take(column, means[0], isa::fast_root(variances[0]));
      if (column < columns && cell == 1) take(column + 1, means[1], isa::fast_root(variances[1]));
    }
  }

  // These three write the first `count` columns.

  /// For rows and columns at even distances.
  __forceinline__ void write_elements(Element* corner, int rows, int count, i64 row_stride, i64 column_stride) const {
#pragma unroll 1
    for (int j = lane(); j < smaller(columns, count); j += warp_size) {
      Element* out = corner + j * column_stride;
#pragma unroll 8
      for (int i = 0; i < rows; ++i, out += row_stride)
        *out = *reinterpret_cast<const Element*>(at(i, j * element_bytes));
    }
  }

  /// For contiguous rows that start at `start_of(row)`, or nowhere if that is null. Each lane finds one row, and tells
  /// those that write it.
  template <class Unit, class StartOf>
  __forceinline__ void write_rows(int count, StartOf start_of) const {
    constexpr int units = row_bytes / sizeof(Unit);
    constexpr int unit_columns = sizeof(Unit) / element_bytes;
    const u64 start = reinterpret_cast<u64>(start_of(lane() % 16));
#pragma unroll 4
    for (u32 i = lane(), pass = 0; pass < units / 2; ++pass, i += warp_size) {
      const u64 to = isa::shuffle(start, i / units);
      if (to == 0 || static_cast<int>(i % units * unit_columns) >= count) continue;
      *isa::in_global_memory(reinterpret_cast<Unit*>(to) + i % units) =
          *reinterpret_cast<const Unit*>(at(i / units, i % units * sizeof(Unit)));
    }
  }

  /// For columns that are contiguous in eights, of which those of the first start at `start_of(row)`.
  template <class StartOf>
  __forceinline__ void write_columns(int count, i64 column_stride, StartOf start_of) const {
    Element* start = start_of(lane() % 2 * 8);
#pragma unroll
    for (int pass = 0; pass < columns / 16; ++pass) {
      const int j = pass * 16 + lane() / 2;
      if (start == nullptr || j >= count) continue;
      *isa::in_global_memory(reinterpret_cast<Words*>(start + j * column_stride)) =
          *reinterpret_cast<const Words*>(column_at(j, lane() % 2));
    }
  }

 private:
  __forceinline__ char* column_at(int column, int half) const {
    return data + (column * 32 + (half ^ (column / 4 & 1)) * 16);
  }
};

}  // namespace strop::cuda
