// Attention on `mma.sync`. A block takes a tile of rows, of which each warp has its own, through the keys.
//
//   K, V --cp.async--> two stages --ldmatrix, mma--> scores --softmax--> weights --mma--> sums
#include "gpu/shared/attention_mma.cuh"

namespace strop::gpu {

extern "C" __global__ void __launch_bounds__(spec.threads(), 1) attention(AttentionParams const __grid_constant__ p) {
  char* const queries = isa::shared_memory();
  const auto stage_at = [queries](int turn) {
    return KeyStage{queries + spec.query_bytes() + turn % 2 * KeyStage::bytes};
  };
  const int own_row = threadIdx.x / warp_size * spec.warp_rows();
  isa::await_earlier_grids();

  const AttentionTile tile(p, blockIdx.x);
  OnlineSoftmax<spec.warp_rows()> softmax(tile, tile.first_row + own_row);
  Sums<spec.warp_rows(), form.slice()> sums{};
  stage_queries<spec.threads()>(queries, tile);
  stage_at(0).fill<spec.threads()>(tile, tile.keys.begin, threadIdx.x);
#pragma unroll 1
  for (int turn = 0, key = tile.keys.begin; key < tile.keys.end; ++turn, key += spec.tile_n) {
    isa::await_copies<0>();
    __syncthreads();
    stage_at(turn + 1).fill<spec.threads()>(tile, key + spec.tile_n, threadIdx.x);
    if (softmax.meets(key, spec.tile_n)) stage_at(turn).attend(queries, own_row, key, softmax, sums);
  }
  isa::await_copies<0>();
  finish(tile, softmax, sums);
}

}  // namespace strop::gpu
