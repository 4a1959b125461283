// Attention for a few queries and many keys, which is a matter of keeping memory busy. The heads that share their keys
// are the rows of one tile. Blocks split the keys, and a block's warps take its share in turns, each through stages of
// its own, so that none waits for another.
//
//   K, V --cp.async--> a warp's stages --mma--> its part --shared memory--> the block's part --workspace--> `join`
#include "gpu/shared/attention_mma.cuh"

namespace strop::gpu {

/// Safe while the previous kernel runs. Lengths and pages may be its outputs, and cannot be read yet.
__forceinline__ void prefetch_first_round(const AttentionParams& p) {
  if constexpr (!form.has_lengths && !form.paged) {
    const AttentionTile tile(p, blockIdx.x);
    const auto prefetch = [](const u16* row, int columns) {
      for (int column = 0; column < columns; column += 64) isa::prefetch_to_l2(row + column);
    };
    if (const int key = tile.keys.begin + threadIdx.x; threadIdx.x < spec.warps * spec.tile_n && key < tile.keys.end)
      prefetch(tile.key_in(p.k, key), form.depth), prefetch(tile.key_in(p.v, key), form.value_depth);
  }
}

extern "C" __global__ void __launch_bounds__(spec.threads(), 1) attention(AttentionParams const __grid_constant__ p) {
  constexpr int round_keys = spec.warps * spec.tile_n;
  const int warp = isa::kept(threadIdx.x / warp_size);
  char* const queries = isa::shared_memory();
  char* const own = queries + spec.query_bytes() + warp * spec.warp_bytes();
  const auto stage_at = [own](int turn) { return KeyStage{own + turn % spec.stages * KeyStage::bytes}; };
  prefetch_first_round(p);
  isa::await_earlier_grids();

  const AttentionTile tile(p, blockIdx.x);
  const int first_key = tile.keys.begin + warp * spec.tile_n;
  stage_queries<spec.threads()>(queries, tile);
#pragma unroll 1
  for (int turn = 0; turn < spec.stages; ++turn)
    stage_at(turn).fill<warp_size>(tile, first_key + turn * round_keys, lane());
  OnlineSoftmax<spec.tile_m> softmax(tile, tile.first_row);
  Sums<spec.tile_m, form.slice()> sums{};
  isa::await_copies<spec.stages - 1>();
  __syncthreads();

#pragma unroll 1
  for (int turn = 0, key = first_key; key < tile.keys.end; ++turn, key += round_keys) {
    stage_at(turn).attend(queries, 0, key, softmax, sums);
    __syncwarp();
    stage_at(turn).fill<warp_size>(tile, key + spec.stages * round_keys, lane());
    isa::await_copies<spec.stages - 1>();
    __syncwarp();
  }

  const auto part_in = [&tile](char* stages, int row) {
    return reinterpret_cast<float*>(stages) + (row - tile.first_row) * form.part_floats();
  };
  softmax.close();
  store_parts(tile, softmax, sums, [&](int row) { return part_in(own, row); });
  __syncthreads();
#pragma unroll 1
  for (int row = tile.first_row + warp; row < tile.first_row + spec.tile_m && tile.has_row(row); row += spec.warps) {
    Joined joined;
    joined.add<spec.warps>(part_in(queries + spec.query_bytes(), row), spec.warp_bytes() / 4, spec.warps);
    p.splits > 1 ? joined.store_part(tile.part(row, tile.split)) : joined.store_row(tile, row);
  }
}

}  // namespace strop::gpu
