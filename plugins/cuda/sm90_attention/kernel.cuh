// Attention on Hopper: a persistent grid of warp-specialised blocks.
//
//   Q, K, V --TMA--> three rings --wgmma--> scores --softmax--> weights, in registers --wgmma--> sums
//   one producer thread            one to four consumer warpgroups, with 64 rows each
//
// The exponentials take about as long as the products, so the two must run side by side. They do between consumers,
// between blocks, and with `overlap` within a consumer. The producer runs ahead into the block's next tile.
#include "cuda/sm90_attention/rings.cuh"

namespace strop::cuda {

/// Tiles come longest first, so every other round is dealt backwards.
template <class Visit>
__forceinline__ void for_each_tile(const AttentionParams& p, Visit visit) {
  isa::await_earlier_grids();
#pragma unroll 1
  for (u32 work = blockIdx.x, turn = blockIdx.x; work < p.schedule.work_count;) {
    visit(AttentionTile(p, work));
    turn = gridDim.x - 1 - turn;
    work += 2 * turn + 1;
  }
}

/// Safe while the previous kernel runs. Lengths and pages may be its outputs, and cannot be read yet.
__forceinline__ void prefetch_first_step(const Sm90AttentionParams& p) {
  if constexpr (!form.has_lengths && !form.paged) {
    const AttentionTile tile(p, blockIdx.x);
    decltype(Rings::queries)::prefetch(p.query_map, {0, tile.first_row, tile.first_head, tile.batch});
    decltype(Rings::keys)::prefetch(p.key_map, {0, tile.keys.begin, tile.key_head, tile.batch});
    decltype(Rings::values)::prefetch(p.value_map, {tile.first_column(), tile.keys.begin, tile.key_head, tile.batch});
  }
}

// Both sides take at least one step through a tile's keys, and the softmax hides them all if there are none.
__forceinline__ void produce(const Sm90AttentionParams& p, Rings rings) {
  for_each_tile(p, [&](const AttentionTile& tile) {
    rings.queries.fill(p.query_map, spec.tile_m, [&](int) {
      return isa::Coordinates{0, tile.first_row, tile.first_head, tile.batch};
    });
    int key = tile.keys.begin;
#pragma unroll 1
    do {
      const auto corner_from = [&](int column) {
        return [&, column](int row) {
          const Division place = form.paged ? tile.place_of(key + row) : Division{tile.batch, key};
          return isa::Coordinates{column, place.remainder, tile.key_head, place.quotient};
        };
      };
      const int box_rows = form.paged ? p.box_rows : spec.tile_n;
      rings.keys.fill(p.key_map, box_rows, corner_from(0));
      rings.values.fill(p.value_map, box_rows, corner_from(tile.first_column()));
    } while ((key += spec.tile_n) < tile.keys.end);
  });
}

class Consumer {
  using Scores = Sums<16, spec.tile_n>;

 public:
  __forceinline__ Consumer(const Rings& rings, int warp) : rings_(rings), warp_(warp) {
    if (warp / 4 == spec.consumers() - 1) pass_turn();
  }

  __forceinline__ void attend(const Sm90AttentionParams& p, const AttentionTile& tile) {
    OnlineSoftmax<16> softmax(tile, tile.first_row + warp_ * 16);
    Sums<16, form.slice()> sums;
    int key = tile.keys.begin;
    {
      Scores scores;
      rings_.queries.await_full();
      start_scores(scores);
      weigh<0>(softmax, scores, key);
      if constexpr (spec.staged) output_.release(rings_.queries);
      keep_weights(scores);
      rings_.values.await_full();
    }
#pragma unroll 1
    for (; key + spec.tile_n < tile.keys.end; key += spec.tile_n) {
      Scores scores;
      take_turn();
      if constexpr (spec.overlap) start_scores(scores);
      const isa::Barrier read = start_values(sums, key > tile.keys.begin);
      if constexpr (!spec.overlap) end_values(sums, read), start_scores(scores);
      pass_turn();
      weigh<spec.overlap ? 1 : 0>(softmax, scores, key + spec.tile_n);
      // This wait also keeps the assembler from moving the next one in front of the softmax.
      rings_.values.await_full();
      if constexpr (spec.overlap) end_values(sums, read);
      softmax.rescale(sums);
      wgmma::settle(sums);
      keep_weights(scores);
    }
    if constexpr (!spec.staged) rings_.queries.let_go();
    if (form.has_lengths && key + spec.tile_n > tile.length) clear_values(larger(tile.length - key, 0));
    end_values(sums, start_values(sums, key > tile.keys.begin));
    if constexpr (spec.staged) {
      finish(tile, softmax, sums, [&] { output_.store(p.output_map, rings_.queries, warp_, tile, softmax, sums); });
      output_.hold(rings_.queries);
    } else {
      finish(tile, softmax, sums);
    }
    __syncwarp();
  }

 private:
  __forceinline__ void take_turn() const {
    if constexpr (spec.pingpong) isa::sync_named(1 + warp_ / 4, 2 * wgmma::threads);
  }

  __forceinline__ void pass_turn() const {
    if constexpr (spec.pingpong)
      isa::arrive_named(warp_ / 4 + 1 == spec.consumers() ? 1 : 2 + warp_ / 4, 2 * wgmma::threads);
  }

  __forceinline__ void start_scores(Scores& scores) const {
    rings_.keys.await_full();
    wgmma::begin();
#pragma unroll
    for (int d = 0; d < form.depth; d += 16) {
      wgmma::multiply<form.input, false, false>(scores, rings_.queries.columns_at(warp_ / 4 * wgmma::rows, d),
                                                rings_.keys.columns_at(0, d), d > 0);
    }
    wgmma::commit();
  }

  template <int later_products>
  __forceinline__ void weigh(OnlineSoftmax<16>& softmax, Scores& scores, int key) {
    wgmma::await<later_products>();
    wgmma::settle(scores);
    rings_.keys.let_go();
    softmax.weigh(scores, key);
    wgmma::settle(scores);
  }

  __forceinline__ void keep_weights(const Scores& scores) {
#pragma unroll
    for (int step = 0; step < spec.tile_n / 16; ++step) {
      to_factor<form.input>(weights_[step], &scores.fragments[0][2 * step]);
      wgmma::settle(weights_[step]);
    }
  }

  /// Gives the barrier of the stage that it reads.
  __forceinline__ isa::Barrier start_values(Sums<16, form.slice()>& sums, bool keep) {
    wgmma::begin();
#pragma unroll
    for (int step = 0; step < spec.tile_n / 16; ++step)
      wgmma::multiply<form.input, true>(sums, weights_[step], rings_.values.rows_at(16 * step), step > 0 || keep);
    wgmma::commit();
    const isa::Barrier read = rings_.values.empty();
    rings_.values.advance();
    return read;
  }

  __forceinline__ void end_values(Sums<16, form.slice()>& sums, isa::Barrier read) const {
    wgmma::await<0>();
    wgmma::settle(sums);
    rings_.values.release(read);
  }

  /// A cache may hold anything beyond its length, and zero times NaN is NaN. The consumers share the work.
  __forceinline__ void clear_values(int first_row) const {
    using Ring = decltype(rings_.values);
#pragma unroll 1
    for (int at = first_row * Ring::row_bytes + threadIdx.x * 16; at < Ring::panel_bytes; at += spec.tile_m * 2 * 16) {
#pragma unroll
      for (int panel = 0; panel < Ring::panels; ++panel)
        isa::clear_shared(rings_.values.b() + panel * Ring::panel_bytes + at);
    }
    isa::publish_shared();
    isa::sync_named(1 + spec.consumers(), spec.consumers() * wgmma::threads);
  }

  Rings rings_;
  int warp_;
  StagedOutput output_;
  u32 weights_[spec.tile_n / 16][4];
};

extern "C" __global__ void __launch_bounds__(spec.threads(), spec.blocks)
    attention(Sm90AttentionParams const __grid_constant__ p) {
  const RingLayout query_layout = spec.layout(0), key_layout = spec.layout(1), value_layout = spec.layout(2);
  const Rings rings{decltype(Rings::queries)(query_layout), decltype(Rings::keys)(key_layout),
                    decltype(Rings::values)(value_layout)};
  const int warp = isa::kept(threadIdx.x / warp_size);
  const bool producer = warp == 4 * spec.consumers();
  if (warp < 4 && isa::elect_one()) {
    Rings fresh = rings;
    fresh.queries.initialize(warp), fresh.keys.initialize(warp), fresh.values.initialize(warp);
  }
  if (producer && isa::elect_one()) {
    isa::prefetch_descriptor(p.query_map), isa::prefetch_descriptor(p.key_map), isa::prefetch_descriptor(p.value_map);
    if constexpr (spec.staged) isa::prefetch_descriptor(p.output_map);
    prefetch_first_step(p);
  }
  __syncthreads();

  if (warp < 4 * spec.consumers()) {
    if constexpr (spec.trades_registers()) isa::take_registers<spec.consumer_registers()>();
    Consumer consumer(rings, warp);
    for_each_tile(p, [&](const AttentionTile& tile) { consumer.attend(p, tile); });
    if constexpr (spec.staged) isa::await_store_reads<0>();
  } else {
    if constexpr (spec.trades_registers()) isa::give_registers<spec.producer_registers()>();
    if (producer && isa::elect_one()) produce(p, rings);
  }
}

}  // namespace strop::cuda
