// Attention on AMD's matrix cores. A block takes a tile of rows, of which each wave has its own, through the keys.
//
//   K, V --> registers --> shared memory, V transposed --multiply--> scores --softmax--> weights --multiply--> sums
//
// The next keys wait in registers while these are used.
#include "gpu/shared/attention_output.cuh"
#include "hip/matrix/factor.cuh"
#include "hip/matrix/stager.cuh"

namespace strop::gpu {

inline constexpr int rows = spec.wave_rows();
inline constexpr int key_bytes = spec.keys().row_bytes();

using Keys = Stager<spec.keys()>;
using Values = Stager<spec.values()>;

/// Null for a line that is not held, and beyond its end.
__forceinline__ const u16* within(const u16* line, int column, int columns) {
  return line != nullptr && column < columns ? line + column : nullptr;
}

__forceinline__ void stage_queries(char* to, const AttentionTile& tile) {
  const Strided& q = tile.p.q;
  Stager<spec.queries()> queries;
  queries.fetch(q.data, [&](int turn, int depth) {
    return within(static_cast<const u16*>(q.data) + tile.row_in(q, tile.first_row + queries.line(turn)), depth,
                  form.depth);
  });
  queries.store(to);
}

__forceinline__ void fetch(Keys& keys, Values& values, const AttentionTile& tile, int first_key) {
  const AttentionParams& p = tile.p;
  keys.fetch(p.q.data, [&](int turn, int depth) {
    return within(tile.key_in(p.k, first_key + keys.line(turn)), depth, form.depth);
  });
  values.fetch(p.q.data, [&](int turn, int key) {
    return within(tile.key_in(p.v, first_key + key), tile.first_column() + values.line(turn), form.value_depth);
  });
}

__forceinline__ Sums<rows, spec.tile_n> scores_of(const char* queries, const char* keys) {
  Sums<rows, spec.tile_n> scores{};
#pragma unroll(spec.depth() <= 128 ? 8 : 2)
  for (int depth = 0; depth < spec.depth(); depth += Factor::depth) {
    const auto query = [&](int i) {
      return Factor::read<Side::a, key_bytes>(queries + i * Fragment::rows * key_bytes, depth);
    };
    multiply_add<form.input, key_bytes>(scores, query, keys, depth);
  }
  return scores;
}

__forceinline__ void add_values(Sums<rows, form.slice()>& sums, const Sums<rows, spec.tile_n>& weights,
                                const char* values) {
#pragma unroll
  for (int key = 0; key < spec.tile_n; key += Factor::depth) {
    const auto weight = [&](int i) {
      return Factor::of_sums<form.input>(&weights.fragments[i][key / Fragment::columns]);
    };
    multiply_add<form.input, spec.values().row_bytes()>(sums, weight, values, key);
  }
}

extern "C" __global__ void __launch_bounds__(spec.threads()) attention(AttentionParams const __grid_constant__ p) {
  char* const queries = isa::shared_memory();
  char* const keys = queries + spec.queries().bytes();
  char* const values = keys + spec.keys().bytes();
  const int own_row = isa::wave() * rows;
  const AttentionTile tile(p, blockIdx.x);
  stage_queries(queries, tile);

  OnlineSoftmax<rows> softmax(tile, tile.first_row + own_row);
  Sums<rows, form.slice()> sums{};
  Keys next_keys;
  Values next_values;
  fetch(next_keys, next_values, tile, tile.keys.begin);
#pragma unroll 1
  for (int key = tile.keys.begin; key < tile.keys.end; key += spec.tile_n) {
    __syncthreads();
    next_keys.store(keys);
    next_values.store(values, [](int column) { return Factor::depth_of_column(column); });
    __syncthreads();
    fetch(next_keys, next_values, tile, key + spec.tile_n);
    if (!softmax.meets(key, spec.tile_n)) continue;
    auto scores = scores_of(queries + own_row * key_bytes, keys);
    softmax.weigh(scores, key);
    softmax.rescale(sums);
    add_values(sums, scores, values);
  }
  finish(tile, softmax, sums);
}

}  // namespace strop::gpu
