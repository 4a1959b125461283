// Gather, padding and ranges: each thread finds where some vectors of the output come from, loads them all, and then
// stores them.
#include "gpu/device/bits.cuh"

namespace strop::gpu {

using Unit = Bits<spec.size * spec.vector>;
using Place = Offsets<GatherParams::count>;

__forceinline__ Unit unit_of_x(const GatherParams& p, i64 offset) {
  return bits_at<spec.size, spec.vector>(p.tensors[p.x], offset);
}

__forceinline__ Unit repeated(i64 element) {
  Vector<Bits<spec.size>, spec.vector> all;
#pragma unroll
  for (auto& each : all.at) each = static_cast<Bits<spec.size>>(element);
  return __builtin_bit_cast(Unit, all);
}

__forceinline__ Unit gathered(const GatherParams& p, i64 number, i64& to) {
  const Place at(p.nest, number);
  const i64 position =
      plugin::position_of(load_index<spec.indices>(p.tensors[p.indices], at.of[p.indices]), p.sizes[0]);
  if (spec.checked && position < 0) isa::fail("gather: an index is out of range");
  to = at.of[p.y];
  return position >= 0 ? unit_of_x(p, at.of[p.x] + position * p.step) : Unit{};
}

__forceinline__ Unit padded(const GatherParams& p, i64 number, i64& to) {
  i64 from = to = 0;
  bool inside = true;
  for_each_digit(p.nest, number, [&](int dim, i64 digit) {
    const i64 position = plugin::position_of(spec.border, digit - p.before[dim], p.sizes[dim]);
    inside &= position >= 0;
    from += position * p.nest.strides[dim][p.x], to += digit * p.nest.strides[dim][p.y];
  });
  return inside ? unit_of_x(p, from) : repeated(p.fill);
}

__forceinline__ Unit counted(const GatherParams& p, i64 number, i64& to) {
  to = number * p.nest.strides[0][p.y];
  return repeated(p.before[0] + number * p.step);
}

extern "C" __global__ void __launch_bounds__(spec.threads) gather(GatherParams const __grid_constant__ p) {
  constexpr int share = spec.threads * spec.unroll;
  isa::await_earlier_grids();
  for (i64 first = i64{blockIdx.x} * share + threadIdx.x; first < p.nest.total; first += i64{gridDim.x} * share) {
    Unit units[spec.unroll];
    i64 to[spec.unroll];
#pragma unroll
    for (int i = 0; i < spec.unroll; ++i) {
      const i64 number = smaller(first + i * spec.threads, p.nest.total - 1);
      units[i] = spec.kind == GatherKind::gather ? gathered(p, number, to[i])
                 : spec.kind == GatherKind::pad  ? padded(p, number, to[i])
                                                 : counted(p, number, to[i]);
    }
#pragma unroll
    for (int i = 0; i < spec.unroll; ++i) {
      if (first + i * spec.threads < p.nest.total) bits_at<spec.size, spec.vector>(p.tensors[p.y], to[i]) = units[i];
    }
  }
}

}  // namespace strop::gpu
