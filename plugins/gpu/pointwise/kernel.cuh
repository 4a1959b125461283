// Each thread takes one vector of neighbouring outputs. It splits its number into an index, loads a vector of each
// input, or one element of an input that repeats along the vector, runs the program and stores the result.
#include "gpu/device/program.cuh"

namespace strop::gpu {

using Values = float[spec.vector];

inline constexpr int steps = spec.program.size;

/// The compiler drops those of absent inputs.
struct Offsets {
  i64 out = 0;
  i64 inputs[pointwise_inputs] = {};

  __forceinline__ void advance(const PointwiseParams& p, int dim, i64 count) {
    out += count * p.out.strides[dim];
#pragma unroll
    for (int i = 0; i < pointwise_inputs; ++i) inputs[i] += count * p.inputs[i].strides[dim];
  }
};

__forceinline__ Offsets offsets_of(const PointwiseParams& p, i64 number) {
  Offsets at;
#pragma unroll 1
  for (int dim = 0; dim < p.rank - 1; ++dim) {
    const i64 rest =
        p.vectors <= 0x7fffffff ? p.divisors[dim].divide(static_cast<int>(number)).quotient : number / p.sizes[dim];
    at.advance(p, dim, number - rest * p.sizes[dim]);
    number = rest;
  }
  at.advance(p, p.rank - 1, number);
  return at;
}

template <DType type>
__forceinline__ void fetch(Values& values, const PointwiseOperand& from, i64 at) {
  if (spec.vector == 1 || from.strides[0] != 0) return load<type>(values, from.data, at);
  const float repeated = load<type>(from.data, at);
#pragma unroll
  for (float& value : values) value = repeated;
}

extern "C" __global__ void __launch_bounds__(pointwise_most_threads)
    pointwise(PointwiseParams const __grid_constant__ p) {
  isa::await_earlier_grids();
  for (i64 number = i64{blockIdx.x} * blockDim.x + threadIdx.x; number < p.vectors;
       number += i64{gridDim.x} * blockDim.x) {
    const Offsets at = offsets_of(p, number);
    float values[spec.vector][steps] = {};
    for_each_step<steps>([&](auto place) {
      constexpr Step step = spec.program.steps[place.value];
      constexpr bool loads = step.op == Op::input || step.op == Op::operand;
      Values own;
      if constexpr (loads) fetch<step.type>(own, p.inputs[step.value], at.inputs[step.value]);
#pragma unroll
      for (int i = 0; i < spec.vector; ++i) {
        if constexpr (!loads) own[i] = compute<step>(values[i], p.scalars);
        values[i][place.value] = own[i];
      }
      if constexpr (place.value == steps - 1) store<spec.out>(p.out.data, at.out, own);
    });
  }
}

}  // namespace strop::gpu
