// Attention in f32 on any strides, types and depths. A lane holds its scores and sums where a tensor core would leave
// them, so the softmax and the output are those of the other families.
//
//   Q, K, V --as f32--> shared memory --FMA--> scores --softmax--> weights, through shared memory --FMA--> sums
#include "gpu/shared/attention_output.cuh"

namespace strop::gpu {

inline constexpr int chunk = spec.chunk;
inline constexpr int warp_rows = spec.warp_rows();

/// Stages the columns from `first` on, and zeros from `end` on. `line_of(row)` is null for zeros.
/// A batch is loaded, with no branch, before any of it is stored.
template <int rows, int columns, int width, class LineOf>
__forceinline__ void stage(float* to, const Strided& tensor, int first, int end, LineOf line_of) {
  constexpr int count = larger(width, 1), vectors = columns / count, batch = 4;
#pragma unroll 1
  for (u32 start = threadIdx.x; start < rows * vectors; start += batch * spec.threads()) {
    float values[batch][count];
    int places[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const u32 at = smaller<u32>(start + i * spec.threads(), rows * vectors - 1);
      const int row = width != 0 ? at / vectors : at % rows;
      const int column = width != 0 ? at % vectors * count : at / rows;
      const Storage<form.input>* const line = line_of(row);
      const bool held = line != nullptr && first + column < end;
      load<form.input>(values[i], held ? line + (first + column) * (width != 0 ? 1 : tensor.column) : tensor.data, 0);
#pragma unroll
      for (float& value : values[i]) value = held ? value : 0;
      places[i] = row * spec.pitch(columns) + column;
    }
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      if (rows * vectors % (batch * spec.threads()) == 0 || start + i * spec.threads() < rows * vectors)
        store<f32>(to, places[i], values[i]);
    }
  }
}

/// Four steps of the depth for each of a lane's rows.
template <int columns>
struct Factors {
  float of[Sums<warp_rows, Fragment::columns>::own_rows][4];

  __forceinline__ Factors(const float* rows, int first) {
#pragma unroll
    for (int i = 0; i < sizeof of / sizeof *of; ++i)
      load<f32>(of[i], rows, Sums<warp_rows, Fragment::columns>::row(i) * spec.pitch(columns) + first);
  }
};

__forceinline__ void add_scores(Sums<warp_rows, spec.tile_n>& scores, const float* queries, const float* keys) {
#pragma unroll 2
  for (int d = 0; d < chunk; d += 4) {
    const Factors<chunk> query(queries, d);
#pragma unroll
    for (int j = 0; j < scores.own_columns; ++j) {
      float key[4];
      load<f32>(key, keys, scores.column(j) * spec.pitch(chunk) + d);
#pragma unroll
      for (int i = 0; i < 4 * scores.own_rows; ++i) scores(i / 4, j) += query.of[i / 4][i % 4] * key[i % 4];
    }
  }
}

__forceinline__ void add_values(Sums<warp_rows, form.slice()>& sums, const float* weights, const float* values) {
#pragma unroll 1
  for (int key = 0; key < spec.tile_n; key += 4) {
    const Factors<spec.tile_n> weight(weights, key);
#pragma unroll
    for (int step = 0; step < 4; ++step) {
#pragma unroll
      for (int j = 0; j < sums.own_columns; j += 2) {
        float value[2];
        load<f32>(value, values, (key + step) * spec.pitch(form.slice()) + sums.column(j));
#pragma unroll
        for (int i = 0; i < 2 * sums.own_rows; ++i) sums(i / 2, j + i % 2) += weight.of[i / 2][step] * value[i % 2];
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(spec.threads(), 2) attention(AttentionParams const __grid_constant__ p) {
  const int own_row = threadIdx.x / Fragment::lanes * warp_rows;
  float* const queries = reinterpret_cast<float*>(isa::shared_memory());
  float* const keys = queries + spec.tile_m * spec.pitch(chunk);
  float* const values = keys + spec.tile_n * spec.pitch(chunk);
  float* const weights = values + spec.tile_n * spec.pitch(form.slice()) + own_row * spec.pitch(spec.tile_n);
  isa::await_earlier_grids();

  const AttentionTile tile(p, blockIdx.x);
  OnlineSoftmax<warp_rows> softmax(tile, tile.first_row + own_row);
  Sums<warp_rows, form.slice()> sums{};
#pragma unroll 1
  for (int key = tile.keys.begin; key < tile.keys.end; key += spec.tile_n) {
    const bool active = softmax.meets(key, spec.tile_n);
    Sums<warp_rows, spec.tile_n> scores{};
#pragma unroll 1
    for (int d = 0; d < form.depth; d += chunk) {
      __syncthreads();
      if (chunk < form.depth || key == tile.keys.begin) {
        stage<spec.tile_m, chunk, spec.query_width>(queries, p.q, d, form.depth, [&](int row) {
          return static_cast<const Storage<form.input>*>(p.q.data) + tile.row_in(p.q, tile.first_row + row);
        });
      }
      stage<spec.tile_n, chunk, spec.key_width>(keys, p.k, d, form.depth,
                                                [&](int row) { return tile.key_in(p.k, key + row); });
      if (d == 0) {
        stage<spec.tile_n, form.slice(), spec.value_width>(values, p.v, tile.first_column(), form.value_depth,
                                                           [&](int row) { return tile.key_in(p.v, key + row); });
      }
      __syncthreads();
      if (active) add_scores(scores, queries + own_row * spec.pitch(chunk), keys);
    }
    if (!active) continue;
    softmax.weigh(scores, key);
    softmax.rescale(sums);
#pragma unroll
    for (int i = 0; i < scores.own_rows; ++i) {
#pragma unroll
      for (int j = 0; j < scores.own_columns; j += 2)
        store<f32>(weights, scores.row(i) * spec.pitch(spec.tile_n) + scores.column(j),
                   {scores(i, j), scores(i, j + 1)});
    }
    __syncwarp();
    add_values(sums, weights, values);
  }
  finish(tile, softmax, sums);
}

}  // namespace strop::gpu
