// A scatter. Unless the output is its input, one launch copies that. In the other, a warp takes a piece of one update.
// It first looks through the later indices of its set and leaves the place to any that is the same, so no two warps
// write one element, and every run gives the same bits.
#include "gpu/device/bits.cuh"
#include "gpu/device/tile.cuh"

namespace strop::gpu {

__forceinline__ auto& unit_of(const ScatterParams& p, ScatterParams::Tensor tensor, i64 offset) {
  return bits_at<spec.size, spec.vector>(p.tensors[tensor], offset);
}

extern "C" __global__ void __launch_bounds__(spec.threads) copy_input(ScatterParams const __grid_constant__ p) {
  isa::await_earlier_grids();
  for (i64 number = i64{blockIdx.x} * spec.threads + threadIdx.x; number < p.all.total;
       number += i64{gridDim.x} * spec.threads) {
    const Offsets at(p.all, number);
    unit_of(p, p.y, at.of[p.y]) = unit_of(p, p.x, at.of[p.x]);
  }
}

extern "C" __global__ void __launch_bounds__(spec.threads) scatter(ScatterParams const __grid_constant__ p) {
  constexpr int warps = spec.threads / warp_size;
  isa::await_earlier_grids();
  for (i64 work = i64{blockIdx.x} * warps + threadIdx.x / warp_size; work < p.sets.total * p.updates_in_set * p.pieces;
       work += i64{gridDim.x} * warps) {
    const i64 update = work / p.pieces % p.updates_in_set;
    const Offsets set(p.sets, work / p.pieces / p.updates_in_set);
    const auto position_at = [&](i64 which) {
      return plugin::position_of(
          load_index<spec.indices>(p.tensors[p.indices], set.of[p.indices] + which * p.steps[p.indices]), p.size);
    };
    Bits<spec.size * spec.vector> units[spec.unroll];
    i64 to[spec.unroll];
    const i64 first = work % p.pieces * spec.unroll * warp_size + lane();
#pragma unroll
    for (int i = 0; i < spec.unroll; ++i) {
      const Offsets at(p.slice, smaller(first + i * warp_size, p.slice.total - 1));
      units[i] = unit_of(p, p.updates, set.of[p.updates] + update * p.steps[p.updates] + at.of[p.updates]);
      to[i] = set.of[p.y] + at.of[p.y];
    }

    const i64 position = position_at(update);
    if (spec.checked && position < 0) isa::fail("scatter: an index is out of range");
    bool yields = position < 0;
#pragma unroll 8
    for (i64 later = update + 1 + lane(); later < p.updates_in_set; later += warp_size)
      yields |= position_at(later) == position;
    if (isa::count_lanes(yields) != 0) continue;
#pragma unroll
    for (int i = 0; i < spec.unroll; ++i) {
      if (first + i * warp_size < p.slice.total) unit_of(p, p.y, to[i] + position * p.steps[p.y]) = units[i];
    }
  }
}

}  // namespace strop::gpu
