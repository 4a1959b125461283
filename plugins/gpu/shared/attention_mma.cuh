// Attention's two products on `mma.sync`, from tiles in shared memory whose rows are queries, keys or values.
#pragma once

#include "gpu/shared/attention_output.cuh"

namespace strop::gpu {

inline constexpr int key_row_bytes = 2 * form.padded_depth();
inline constexpr int value_row_bytes = 2 * form.slice();

/// Starts the copies of a tile, as thread `thread` of `threads`. `line_of(row)` is null for zeros, which also follow
/// the first `columns` of each row.
template <int rows, int row_bytes, int threads, class LineOf>
__forceinline__ void stage(char* to, u32 thread, int columns, const void* any_address, LineOf line_of) {
  constexpr int vectors = row_bytes / 16;
#pragma unroll(threads % vectors == 0 ? 16 : 2)
  for (int first = 0; first < rows * vectors; first += threads) {
    const u32 row = threads % vectors == 0 ? first / vectors + thread / vectors : (first + thread) / vectors;
    const int vector = (threads % vectors == 0 ? thread : first + thread) % vectors;
    if (rows * vectors % threads != 0 && row >= rows) break;
    const u16* const line = line_of(row);
    const bool valid = line != nullptr && vector * 8 < columns;
    isa::copy_async<16>(to + swizzled(row_bytes, row, vector * 16), valid ? line + vector * 8 : any_address, valid);
  }
}

template <int threads>
__forceinline__ void stage_queries(char* to, const AttentionTile& tile) {
  const Strided& q = tile.p.q;
  stage<spec.tile_m, key_row_bytes, threads>(to, threadIdx.x, form.depth, q.data, [&](int row) {
    return static_cast<const u16*>(q.data) + tile.row_in(q, tile.first_row + row);
  });
}

/// `tile_n` keys, and then their values.
struct KeyStage {
  static constexpr int bytes = spec.tile_n * (key_row_bytes + value_row_bytes);

  char* keys;
  char* values = keys + spec.tile_n * key_row_bytes;

  template <int threads>
  __forceinline__ void fill(const AttentionTile& tile, int first_key, u32 thread) const {
    const AttentionParams& p = tile.p;
    if (first_key < tile.keys.end) {
      stage<spec.tile_n, key_row_bytes, threads>(keys, thread, form.depth, p.k.data,
                                                 [&](int row) { return tile.key_in(p.k, first_key + row); });
      stage<spec.tile_n, value_row_bytes, threads>(values, thread, form.value_depth - tile.first_column(), p.v.data,
                                                   [&](int row) {
                                                     const u16* const line = tile.key_in(p.v, first_key + row);
                                                     return line != nullptr ? line + tile.first_column() : nullptr;
                                                   });
    }
    isa::commit_copies();
  }

  /// Adds these keys to a warp's rows, which start at `own_row` of the staged queries.
  template <int rows>
  __forceinline__ void attend(const char* queries, int own_row, int first_key, OnlineSoftmax<rows>& softmax,
                              Sums<rows, form.slice()>& sums) const {
    using Query = MatrixAddress<Side::a, true>;
    using Key = MatrixAddress<Side::b, true>;
    using Value = MatrixAddress<Side::b, false>;
    Sums<rows, spec.tile_n> scores{};
    u32 a[scores.down][4], b[4];
    const auto multiply = [&](auto& onto, int pair) {
#pragma unroll
      for (int i = 0; i < scores.down; ++i) {
        multiply_add<form.input>(onto.fragments[i][2 * pair], a[i], b[0], b[1]);
        multiply_add<form.input>(onto.fragments[i][2 * pair + 1], a[i], b[2], b[3]);
      }
    };
#pragma unroll(form.depth <= 128 ? 8 : 4)
    for (int d = 0; d < form.padded_depth(); d += 16) {
#pragma unroll
      for (int i = 0; i < scores.down; ++i)
        isa::load_matrices(a[i], queries + (own_row + 16 * i) * key_row_bytes +
                                     swizzled(key_row_bytes, Query::line(), 2 * (d + Query::depth())));
#pragma unroll
      for (int pair = 0; pair < spec.tile_n / 16; ++pair) {
        isa::load_matrices(
            b, keys + 16 * pair * key_row_bytes + swizzled(key_row_bytes, Key::line(), 2 * (d + Key::depth())));
        multiply(scores, pair);
      }
    }
    softmax.weigh(scores, first_key);
    softmax.rescale(sums);
#pragma unroll
    for (int step = 0; step < spec.tile_n / 16; ++step) {
#pragma unroll
      for (int i = 0; i < scores.down; ++i) to_factor<form.input>(a[i], &scores.fragments[i][2 * step]);
#pragma unroll
      for (int pair = 0; pair < form.slice() / 16; ++pair) {
        isa::load_matrices<true>(b, values + 16 * step * value_row_bytes +
                                        swizzled(value_row_bytes, Value::depth(), 2 * (16 * pair + Value::line())));
        multiply(sums, pair);
      }
    }
  }
};

}  // namespace strop::gpu
