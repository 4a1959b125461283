#pragma once

#include "cuda/hopper/ring_spec.hpp"
#include "cuda/hopper/tensor_map_spec.hpp"
#include "gpu/shared/attention_spec.hpp"

namespace strop::cuda {

/// Shared memory holds a ring each for Q, K and V. A stage is panels, side by side along the depth, whose rows are as
/// long as the swizzle.
struct Sm90AttentionSpec {
  AttentionForm form;
  int tile_m, tile_n;
  int blocks;  ///< On each multiprocessor.
  int query_stages, stages;
  bool overlap;   ///< A consumer's softmax runs beside its own product with the previous values.
  bool pingpong;  ///< Consumers take turns to start their products.
  bool staged;    ///< Outputs leave through the stage of their queries.

  constexpr int consumers() const { return tile_m / 64; }
  /// The producer is then a whole warpgroup, which gives its registers to the consumers.
  constexpr bool trades_registers() const { return consumers() >= 2; }
  constexpr int threads() const { return 128 * consumers() + (trades_registers() ? 128 : warp_size); }
  constexpr int launch_registers() const {
    return smaller(512 / ceil_div(threads() / warp_size * blocks, 4) / 8 * 8, 248);
  }
  constexpr int producer_registers() const { return consumers() * blocks > 2 ? 32 : 40; }
  constexpr int consumer_registers() const {
    const int pooled = launch_registers() * (consumers() + 1) - producer_registers();
    return trades_registers() ? smaller(pooled / consumers() / 8 * 8, 248) : launch_registers();
  }

  static constexpr int panel_columns(int depth) { return depth <= 32 ? 32 : 64; }
  static constexpr int stage_bytes(int rows, int depth) { return rows * 2 * round_up(depth, panel_columns(depth)); }
  constexpr int query_bytes() const { return stage_bytes(tile_m, form.depth); }
  constexpr int key_bytes() const { return stage_bytes(tile_n, form.depth); }
  constexpr int value_bytes() const { return stage_bytes(tile_n, form.slice()); }

  /// Of Q, K or V.
  constexpr RingLayout layout(int ring) const {
    const int starts[] = {0, query_stages * query_bytes(), query_stages * query_bytes() + stages * key_bytes()};
    const int earlier_stages = ring == 0 ? 0 : query_stages + (ring - 1) * stages;
    return {.stages = ring == 0 ? query_stages : stages,
            .a_rows = 0,
            .b = starts[ring],
            .barriers = starts[2] + stages * value_bytes() + earlier_stages * RingLayout::barrier_bytes,
            .resident = 0};
  }
  constexpr int shared_bytes() const { return layout(2).barriers + stages * RingLayout::barrier_bytes; }
};

struct Sm90AttentionParams : AttentionParams {
  TensorMap query_map, key_map, value_map, output_map;
  int box_rows;  ///< Of keys and values: all of a tile, or as many as always lie in one page.
};

}  // namespace strop::cuda
