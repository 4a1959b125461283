// Hopper's GEMM and dense convolution: a persistent grid of warp-specialised blocks.
//
//   global --TMA, tiled or im2col--> a ring of stages --wgmma--> sums --epilogue--> staging --TMA--> global
//            one producer thread                         consumer warpgroups, each warp by itself
//
// Consumers either share each tile or take tiles in turn, so that one's epilogue hides under another's main loop. Up
// to eight blocks of a cluster may share their loads, or split one tile's depth. A weight
// gradient's depth is longer still, and is also cut into slices, which meet in the workspace.
//
// parts.cuh has the main loop for true f32, and blocks.cuh that for fp8, 4-bit weights and scales along the depth.
#include "cuda/sm90_gemm/blocks.cuh"
#include "cuda/sm90_gemm/gather.cuh"
#include "cuda/sm90_gemm/parts.cuh"
#include "cuda/sm90_gemm/stager.cuh"
#include "gpu/device/slices.cuh"
#include "gpu/device/specialise.cuh"

namespace strop::cuda {

static_assert(spec.consumer_rows() % wgmma::rows == 0 && spec.row_bytes() % wgmma::depth_bytes == 0);
static_assert(!spec.b_across || spec.tile_n % 64 == 0);
static_assert(!(spec.split && spec.pingpong));
static_assert(spec.spared == 0 || (spec.stores == Sm90Stores::along_rows && !spec.split));
static_assert(!spec.splits_f32 || (strips == 1 && !spec.pingpong && spec.tile_k == Sm90Spec::split_depth));

static_assert(spec.block_k == 0 || !spec.pingpong);

template <int columns>
__forceinline__ void multiply_slice(Sums<16, columns>& sums, u64 a, u64 b, bool keep) {
  if constexpr (is_byte_type(spec.input)) {
    wgmma::multiply_bytes<spec.input, spec.b_input>(sums, a, b, keep);
  } else {
    wgmma::multiply<spec.input, spec.a_across && !spec.splits_f32, spec.b_across, spec.spared>(sums, a, b, keep);
  }
}

/// Issues a tile's multiplications, and returns the barrier of the stage that the last of them still read.
__forceinline__ isa::Barrier multiply(Ring& ring, int steps, int first_row, Strips& sums) {
  isa::Barrier reading{};
  ring.start_tile();
#pragma unroll 1
  for (int step = 0; step < steps; ++step, ring.advance()) {
    await_stage(ring);
    wgmma::begin();
#pragma unroll
    for (int slice = 0; slice < spec.row_bytes() / wgmma::depth_bytes; ++slice) {
#pragma unroll
      for (int strip = 0; strip < strips; ++strip) {
        const u32 a = ring.a() + first_row * (spec.a_across ? spec.row_bytes() : smaller(spec.row_bytes(), 128));
        multiply_slice(sums[strip], operand<spec.a_across>(a, strip * wgmma::rows, slice, ring.a_rows()),
                       operand<spec.b_across>(ring.b(), 0, slice, spec.tile_n), step > 0 || slice > 0);
      }
    }
    wgmma::commit();
    wgmma::await<1>();
    if (step > 0) ring.release(reading);
    reading = ring.empty();
  }
  return reading;
}

__forceinline__ void consume(const Sm90Params& p, const Sm90Maps& maps, const Tiles& tiles, Ring ring, int warp) {
  constexpr int turns = spec.pingpong ? spec.consumers : 1;
  const int consumer = warp / 4;
  const int first_row = spec.pingpong ? 0 : consumer * spec.consumer_rows();
  const int stride = p.schedule.clusters;
  Stager stager(p, maps.out, warp);
  int work = isa::cluster_index();
  if constexpr (spec.pingpong) {
    work += consumer * stride;
    ring.skip(consumer * p.depth.steps);
  }
  isa::await_earlier_grids();
  if constexpr (spec.grouped) tiles.clear_rest();

  for (; work < tiles.count(); work += turns * stride) {
    const Tile tile = tiles[work];
    const Finisher finisher(p, tile, tile.row + first_row + warp % 4 * 16);
    stager.open(finisher);
    Strips sums;
#pragma unroll
    for (int strip = 0; spec.spared != 0 && strip < strips; ++strip) sums[strip].fragments[0][Strip::across - 1] = {};
    if constexpr (spec.splits_f32) {
      multiply_parts(p, tile, ring, first_row + warp % 4 * 16, sums[0]);
    } else if constexpr (spec.block_k != 0) {
      multiply_blocks(p, tile, ring, first_row, warp, sums);
    } else {
      // A barrier's parity tells only neighbouring phases apart, so a consumer must not look ahead of its turn.
      if (spec.pingpong && work >= stride) isa::sync_named(1 + consumer, 2 * wgmma::threads);
      const isa::Barrier last = multiply(ring, Steps(p, tile).count, first_row, sums);
      if (spec.pingpong && work + stride < tiles.count()) {
        isa::arrive_named(1 + (consumer + 1) % turns, 2 * wgmma::threads);
      }
      wgmma::await<0>();
#pragma unroll
      for (auto& strip : sums) wgmma::settle(strip);
      if constexpr (!spec.split) ring.release(last);
    }
    if constexpr (spec.split) return reduce_and_write(finisher, sums, warp);

    stager.write(finisher, sums);
    if constexpr (spec.pingpong) ring.skip((turns - 1) * p.depth.steps);
  }
  stager.close();
}

extern "C" __global__ void __launch_bounds__(spec.threads(), spec.resident_blocks())
    sm90_gemm(Sm90Arguments<Params> const __grid_constant__ given) {
  const Sm90Maps& maps = given.maps;
  const Params& p = specialised<Sm90Sizes>(given.params, baked);
  const int warp = isa::kept(threadIdx.x / warp_size);
  const bool producer = warp == 4 * spec.consumers;
  const Ring ring(p.layout, Sharers::of_a(p.schedule).blocks | Sharers::of_b(p.schedule).blocks);
  if (warp < 4 && isa::elect_one()) Ring(ring).initialize(warp);
  if (producer && isa::elect_one()) {
    isa::prefetch_descriptor(maps.a);
    isa::prefetch_descriptor(maps.b);
    if constexpr (spec.box_stores() && !spec.split) isa::prefetch_descriptor(maps.out);
  }
  const Tiles tiles(p);
  if constexpr (spec.grouped) {
    isa::await_earlier_grids();
    if (warp == 0) tiles.list();
  }
  __syncthreads();
  if (ring.is_shared()) isa::meet_cluster();

  if (warp < 4 * spec.consumers) {
    if constexpr (spec.trades_registers()) isa::take_registers<spec.consumer_registers()>();
    consume(p, maps, tiles, ring, warp);
  } else {
    if constexpr (spec.trades_registers()) isa::give_registers<spec.producer_registers()>();
    if constexpr (spec.gathers) return produce_gathered(p, maps, tiles, ring);
    if (producer && isa::elect_one()) produce(p, maps, tiles, ring);
  }
}

extern "C" __global__ void __launch_bounds__(RepackParams::threads) repack(RepackParams const __grid_constant__ p) {
  if constexpr (spec.repacks) repack_operands<spec.input>(p);
}

extern "C" __global__ void __launch_bounds__(RepackParams::threads) split_b(RepackJob const __grid_constant__ job) {
  if constexpr (spec.splits_f32) split_operand(job);
}

extern "C" __global__ void __launch_bounds__(Slices::threads) reduce(Sm90ReduceParams const __grid_constant__ p) {
  if constexpr (spec.reduces) {
    add_slices<Sm90ReduceParams::width>(p.slices, [&p](i64 first, const float(&sums)[Sm90ReduceParams::width]) {
      Division digit = p.padded_channels.divide(static_cast<int>(first));
      const int channel = digit.remainder;
      i64 at = channel * p.channel_stride;
#pragma unroll
      for (int dim = 0; dim < spec.windows; ++dim) {
        digit = p.taps[dim].divide(digit.quotient);
        at += digit.remainder * p.tap_strides[dim];
      }
      at += digit.quotient * p.filter_stride;
      if (p.whole_vectors && channel < p.channels) return store<spec.reduced>(p.out, at, sums);
#pragma unroll
      for (int i = 0; i < Sm90ReduceParams::width; ++i) {
        if (channel + i < p.channels) store<spec.reduced>(p.out, at + i * p.channel_stride, sums[i]);
      }
    });
  }
}

}  // namespace strop::cuda
