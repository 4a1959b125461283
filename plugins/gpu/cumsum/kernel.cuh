// Cumulative sums. A team goes along its row tile by tile: each thread sums some neighbours, the team sums its threads'
// totals, and what the earlier tiles have come to is carried in double precision, so a long row does not drift.
#include "gpu/device/bits.cuh"
#include "gpu/device/tile.cuh"

namespace strop::gpu {

using Loaded = Choose<is_real(spec.x), float, i64>::Type;
using Term = Choose<is_real(spec.x), float, u64>::Type;
using Carry = Choose<is_real(spec.x), double, u64>::Type;

struct Scanned {
  Term before, total;
};

/// Over the first `lanes` lanes. The whole warp calls it.
template <int lanes>
__forceinline__ Scanned scan_lanes(Term own) {
#pragma unroll
  for (int apart = 1; apart < lanes; apart *= 2) {
    const Term other = isa::shuffle(own, larger(lane() - apart, 0));
    if (lane() >= apart) own += other;
  }
  const Term before = isa::shuffle(own, larger(lane() - 1, 0));
  return {lane() > 0 ? before : 0, isa::shuffle(own, lanes - 1)};
}

__forceinline__ Scanned scan_team(Term own) {
  if constexpr (spec.team == 1) return {0, own};
  const Scanned in_warp = scan_lanes<warp_size>(own);
  if constexpr (spec.team <= warp_size) return in_warp;
  constexpr int warps = larger(spec.team / warp_size, 1);
  Term* const totals = reinterpret_cast<Term*>(isa::shared_memory());
  __syncthreads();
  if (lane() == 0) totals[threadIdx.x / warp_size] = in_warp.total;
  __syncthreads();
  const Scanned across = scan_lanes<warps>(totals[lane() % warps]);
  return {isa::shuffle(across.before, threadIdx.x / warp_size) + in_warp.before, across.total};
}

extern "C" __global__ void __launch_bounds__(spec.threads()) cumsum(CumsumParams const __grid_constant__ p) {
  constexpr int teams = spec.threads() / spec.team;
  isa::await_earlier_grids();
  for (i64 row = i64{blockIdx.x} * teams + threadIdx.x / spec.team; row < p.rows.total; row += i64{gridDim.x} * teams) {
    const Offsets at(p.rows, row);
    Carry carry = 0;
    for (i64 tile = 0; tile < p.columns; tile += spec.team * spec.each) {
      const i64 first = tile + threadIdx.x % spec.team * spec.each;
      Loaded terms[spec.each / spec.vector][spec.vector] = {};
#pragma unroll
      for (int i = 0; i < spec.each; i += spec.vector) {
        if (first + i < p.columns) load<spec.x>(terms[i / spec.vector], p.x, at.of[0] + (first + i) * p.x_step);
      }
      Term sums[spec.each];
#pragma unroll
      for (int i = 0; i < spec.each; ++i)
        sums[i] = static_cast<Term>(terms[i / spec.vector][i % spec.vector]) + (i > 0 ? sums[i - 1] : 0);
      const auto [before, total] = scan_team(sums[spec.each - 1]);
      const auto start = static_cast<Term>(carry + before);
#pragma unroll
      for (int i = 0; i < spec.each; i += spec.vector) {
        Loaded results[spec.vector];
#pragma unroll
        for (int j = 0; j < spec.vector; ++j) results[j] = static_cast<Loaded>(start + sums[i + j]);
        if (first + i < p.columns) store<spec.y>(p.y, at.of[1] + (first + i) * p.y_step, results);
      }
      carry += total;
    }
  }
}

}  // namespace strop::gpu
