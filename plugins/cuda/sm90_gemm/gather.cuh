// The Hopper kernel's producer where the rows of A are chosen by indices. The copy engine cannot follow those, so a
// whole warpgroup copies them, eight lanes to a row.
#pragma once

#include "cuda/sm90_gemm/producer.cuh"

namespace strop::cuda {

__forceinline__ void produce_gathered(const Sm90Params& p, const Sm90Maps& maps, const Tiles& tiles, Ring ring) {
  constexpr int lanes = 128 / 16, rows_at_once = wgmma::threads / lanes, passes = spec.tile_m / rows_at_once;
  const Sm90ScaledParams& given = scaled(p);
  const int own = threadIdx.x % wgmma::threads;
  const u32 place = swizzled(128, own / lanes, own % lanes * 16);
  for (int work = isa::cluster_index(); work < tiles.count(); work += p.schedule.clusters) {
    const Tile tile = tiles[work];
    int sources[passes];
#pragma unroll
    for (int i = 0; i < passes; ++i) {
      const int row = tile.row + i * rows_at_once + own / lanes;
      sources[i] = row < tile.end_row ? source_row<spec.indices>(given.groups, row) : -1;
    }
    const Steps steps(p, tile);
    const BLoader b(p, maps.b, tile, steps, false);
    DepthCursor at(p, tile, 0);
    ring.start_tile();
#pragma unroll 1
    for (int step = 0; step < steps.count; ++step, at.advance(p, tile), ring.advance()) {
      ring.await_empty();
      if (own == 0) {
        ring.full().arrive_expecting(Ring::b_bytes);
        b.load(ring, at);
      }
      const int byte = step * 128 + own % lanes * 16;
#pragma unroll
      for (int i = 0; i < passes; ++i) {
        isa::copy_async(ring.a() + place + i * rows_at_once * 128,
                        given.gathered + i64{larger(sources[i], 0)} * given.gathered_pitch + byte,
                        sources[i] >= 0 && byte < given.gathered_bytes);
      }
      ring.full().arrive_after_copies();
    }
  }
  isa::commit_copies();
  isa::await_copies<0>();
}

}  // namespace strop::cuda
