// A team of threads takes each block, or a part of a large one.
//
//   global --> registers --largest magnitude--> shuffles --> shared memory, if the team has several warps --> divide
//   --> global
//
// If a block is split, a first launch leaves each part's magnitude in the workspace.
#include "gpu/device/quantise.cuh"

namespace strop::gpu {

/// A team's part, whose vectors are counted row by row.
struct Part {
  const QuantiseParams& p;
  i64 block, index, row, column, first, end;
  float values[spec.held][spec.vector];

  __forceinline__ Part(const QuantiseParams& p, i64 item)
      : p(p),
        block(spec.split ? item / p.parts : item),
        index(spec.split ? item % p.parts : 0),
        row(block / p.across * p.block_rows),
        column(block % p.across * p.block_vectors * spec.vector),
        first(index * p.part_vectors),
        end(block < p.blocks ? smaller(first + p.part_vectors, p.block_rows * p.block_vectors) : 0) {}

  /// Calls `visit(values, offset in x, offset in y)` for this thread's vectors from `start` on.
  template <class Visit>
  __forceinline__ void for_each_vector(i64 start, Visit visit) {
#pragma unroll
    for (int i = 0; i < spec.held; ++i) {
      const i64 at = start + i * spec.team + threadIdx.x % spec.team;
      const i64 down = spec.one_row ? 0 : at / p.block_vectors,
                along = column + (at - down * p.block_vectors) * spec.vector;
      if (at >= end || row + down >= p.rows.total || along >= p.columns) continue;
      const Offsets<2> line(p.rows, row + down);
      visit(values[i], line.of[0] + along * p.x_stride, line.of[1] + along * p.y_stride);
    }
  }

  __forceinline__ void fetch(i64 start) {
#pragma unroll
    for (int i = 0; i < spec.held * spec.vector; ++i) values[i / spec.vector][i % spec.vector] = 0;
    for_each_vector(start, [this](float(&own)[spec.vector], i64 from, i64 /*to*/) { load<spec.x>(own, p.x, from); });
  }

  template <class Visit>
  __forceinline__ void for_each_start(Visit visit) const {
    if constexpr (spec.resident) return visit(first);
    for (i64 start = first; start < end; start += spec.held * spec.team) visit(start);
  }

  __forceinline__ float own_magnitude() {
    float size = 0;
    for_each_start([&](i64 start) {
      fetch(start);
#pragma unroll
      for (int i = 0; i < spec.held * spec.vector; ++i)
        size = LargerSize()(size, values[i / spec.vector][i % spec.vector]);
    });
    return size;
  }

  __forceinline__ bool leads() const { return block < p.blocks && threadIdx.x % spec.team == 0; }
};

template <class Visit>
__forceinline__ void for_each_part(const QuantiseParams& p, Visit visit) {
  constexpr int teams = spec.threads / spec.team;
  auto* const shared = reinterpret_cast<float*>(isa::shared_memory());
  isa::await_earlier_grids();
  for (i64 base = i64{blockIdx.x} * teams; base < p.blocks * p.parts; base += i64{gridDim.x} * teams) {
    Part part(p, base + threadIdx.x / spec.team);
    visit(part, shared);
  }
}

extern "C" __global__ void __launch_bounds__(spec.threads) gather_magnitudes(QuantiseParams const __grid_constant__ p) {
  if constexpr (spec.split && !spec.is_given) {
    for_each_part(p, [&](Part& part, float* shared) {
      const float size = largest_in_team<spec.team>(part.own_magnitude(), shared);
      if (part.leads()) p.partials[part.block * p.parts + part.index] = size;
    });
  }
}

extern "C" __global__ void __launch_bounds__(spec.threads) quantise(QuantiseParams const __grid_constant__ p) {
  for_each_part(p, [&](Part& part, float* shared) {
    const i64 place = Offsets<1>(p.scales, smaller(part.block, p.blocks - 1)).of[0];
    float scale = 0;
    if constexpr (spec.is_given) {
      scale = load<spec.scale>(p.scale, place);
    } else {
      float size = spec.split ? 0 : part.own_magnitude();
      for (i64 other = threadIdx.x % spec.team; spec.split && part.block < p.blocks && other < p.parts;
           other += spec.team)
        size = LargerSize()(size, p.partials[part.block * p.parts + other]);
      scale = plugin::scale_for(spec.y, largest_in_team<spec.team>(size, shared));
      if (part.leads() && part.index == 0) store<f32>(p.scale, place, scale);
    }
    part.for_each_start([&](i64 start) {
      if constexpr (!spec.resident || spec.split || spec.is_given) part.fetch(start);
      part.for_each_vector(start, [&](float(&own)[spec.vector], i64 /*from*/, i64 to) {
#pragma unroll
        for (float& each : own) each /= scale;
        store<spec.y>(p.y, to, own);
      });
    });
  });
}

}  // namespace strop::gpu
