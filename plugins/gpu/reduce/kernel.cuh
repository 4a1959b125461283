// A team of threads takes a vector of outputs, or a part of their terms. Neighbouring threads read neighbouring
// addresses: they are members of one team if the terms are neighbours, and of different teams if the outputs are.
//
//   global --> registers --> shuffles --> shared memory --> global
//
// If the terms are split, that ends in the workspace, and a second launch gives each output's parts to a warp.
#include "gpu/device/operands.cuh"
#include "gpu/device/tile.cuh"

namespace strop::gpu {

inline constexpr bool sums =
    spec.kind == ReduceKind::sum || spec.kind == ReduceKind::mean || spec.kind == ReduceKind::norm;
inline constexpr float infinity = __builtin_bit_cast(float, 0x7f800000);

struct Total {
  float value = sums ? 0 : spec.kind == ReduceKind::min ? infinity : -infinity;

  static __forceinline__ Total of(float x, i64 /*index*/) { return {spec.kind == ReduceKind::norm ? x * x : x}; }
  __forceinline__ Total from_lane(int other) const { return {isa::shuffle(value, other)}; }

  __forceinline__ void join(Total other) {
    value = apply < sums ? Op::add : spec.kind == ReduceKind::min ? Op::minimum : Op::maximum > (value, other.value, 0);
  }

  template <DType type>
  __forceinline__ void write(const ReduceParams& p, i64 at) const {
    store<type>(p.y, at,
                spec.kind == ReduceKind::mean   ? value * p.share
                : spec.kind == ReduceKind::norm ? isa::fast_root(value)
                                                : value);
  }
};

/// The first of the largest values, which a NaN is.
struct Leader {
  float value = -infinity;
  i64 index = 0x7fffffffffffffff;

  static __forceinline__ Leader of(float x, i64 index) { return {x, index}; }
  __forceinline__ Leader from_lane(int other) const { return {isa::shuffle(value, other), isa::shuffle(index, other)}; }

  __forceinline__ void join(Leader other) {
    const bool ahead = value == value && !(other.value <= value);
    const bool behind = other.value == other.value && !(value <= other.value);
    if (ahead || (!behind && other.index < index)) *this = other;
  }

  template <DType>
  __forceinline__ void write(const ReduceParams& p, i64 at) const {
    static_cast<i64*>(p.y)[at] = index;
  }
};

using State = Choose<spec.kind == ReduceKind::argmax, Leader, Total>::Type;
static_assert(sizeof(State) == spec.state_bytes());

/// Joins `count` lanes that lie `step` apart.
template <int count, int step>
__forceinline__ void join_lanes(State& state) {
#pragma unroll
  for (int apart = step; apart < count * step; apart *= 2) state.join(state.from_lane(lane() ^ apart));
}

/// A member's share of the terms from `first` on. Sums go batch by batch, which keeps their chains short.
__forceinline__ void gather(const ReduceParams& p, i64 origin, i64 first, i64 end, State (&own)[spec.outputs()]) {
  double wide[spec.outputs()] = {};
  for (i64 term = first; term < end; term += spec.unroll * spec.team) {
    Held<spec.vector> held[spec.unroll];
#pragma unroll
    for (int step = 0; step < spec.unroll; ++step) {
      const i64 at = term + step * spec.team;
      if (at < end) held[step].fetch<spec.x>(p.x, origin + Offsets<1>(p.terms, at, spec.flat).of[0]);
    }
    State batch[spec.vector];
#pragma unroll
    for (int i = 0; i < spec.unroll * spec.vector; ++i) {
      const i64 at = term + i / spec.vector * spec.team;
      const i64 index = spec.across ? at : at * spec.vector + i % spec.vector;
      if (at < end) batch[i % spec.vector].join(State::of(held[i / spec.vector].at<spec.x>(i % spec.vector), index));
    }
#pragma unroll
    for (int i = spec.outputs(); i < spec.vector; ++i) batch[0].join(batch[i]);
#pragma unroll
    for (int i = 0; i < spec.outputs(); ++i) {
      if constexpr (sums && spec.long_run) {
        own[i].value = static_cast<float>(wide[i] += batch[i].value);
      } else {
        own[i].join(batch[i]);
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(spec.threads) reduce(ReduceParams const __grid_constant__ p) {
  constexpr int step = spec.across ? spec.teams() : 1;  // Between the members of a team.
  constexpr int in_warp = smaller(spec.team, larger(warp_size / step, 1));
  auto* shared = reinterpret_cast<State*>(isa::shared_memory());
  const int member = threadIdx.x / step % spec.team;
  const int team = spec.across ? threadIdx.x % spec.teams() : threadIdx.x / spec.team;
  const auto [block, part] = spec.split ? p.parts.divide(blockIdx.x) : Division{static_cast<int>(blockIdx.x), 0};
  isa::await_earlier_grids();

  for (i64 base = i64{block} * spec.teams(); base < p.kept.total; base += i64{gridDim.x} * spec.teams()) {
    const i64 item = base + team;
    const Offsets<2> start(p.kept, item);
    State own[spec.outputs()];
    const i64 end = item < p.kept.total ? smaller(p.terms.total, (part + 1) * p.terms_in_part) : 0;
    gather(p, start.of[0], part * p.terms_in_part + member, end, own);
#pragma unroll
    for (State& state : own) join_lanes<in_warp, step>(state);

    // Each of a team's first members ends with one of its outputs, if there are enough of them.
    constexpr int warps = spec.team / in_warp;
    const auto place = [&](int warp, int i) -> State& {
      return shared[(warp * spec.outputs() + i) * spec.teams() + team];
    };
    const auto write = [&](int i, const State& whole) {
      if (item >= p.kept.total) return;
      if (!spec.split) return whole.write<spec.y>(p, start.of[1] + i * p.y_stride);
      static_cast<State*>(p.partials)[(item * spec.outputs() + i) * p.parts.value + part] = whole;
    };
#pragma unroll
    for (int i = 0; i < spec.outputs(); ++i) {
      if (member % in_warp == 0) warps > 1 ? void(place(member / in_warp, i) = own[i]) : write(i, own[i]);
    }
    if constexpr (warps > 1) {
      __syncthreads();
      for (int i = member; i < spec.outputs(); i += spec.team) {
        State whole;
#pragma unroll
        for (int warp = 0; warp < warps; ++warp) whole.join(place(warp, i));
        write(i, whole);
      }
      __syncthreads();
    }
  }
}

extern "C" __global__ void __launch_bounds__(spec.threads) join_parts(ReduceParams const __grid_constant__ p) {
  if constexpr (spec.split) {
    const i64 output = (i64{blockIdx.x} * spec.threads + threadIdx.x) / warp_size;
    const bool exists = output < p.kept.total * spec.outputs();
    isa::await_earlier_grids();
    State whole;
#pragma unroll 4
    for (int part = lane(); exists && part < p.parts.value; part += warp_size)
      whole.join(static_cast<const State*>(p.partials)[output * p.parts.value + part]);
    join_lanes<warp_size, 1>(whole);
    if (exists && lane() == 0)
      whole.write<spec.y>(p, Offsets<2>(p.kept, output / spec.outputs()).of[1] + output % spec.outputs() * p.y_stride);
  }
}

}  // namespace strop::gpu
