// Each thread takes one vector of neighbouring outputs. It splits its number into an index, loads a vector of each
// input, or one element of an input that repeats along the vector, and stores the result.
#include "gpu/device/epilogue.cuh"

namespace strop::gpu {

using Values = float[spec.vector];

struct Offsets {
  i64 x = 0, scale = 0, variance = 0, bias = 0, out = 0;

  __forceinline__ void advance(const PointwiseParams& p, int dim, i64 steps) {
    x += steps * p.x.strides[dim];
    if constexpr (spec.has_scale) scale += steps * p.scale.strides[dim];
    if constexpr (spec.has_variance) variance += steps * p.variance.strides[dim];
    if constexpr (spec.has_bias) bias += steps * p.bias.strides[dim];
    out += steps * p.out.strides[dim];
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
    Values values, scale, variance, bias;
    fetch<spec.x>(values, p.x, at.x);
    if constexpr (spec.has_scale) fetch<spec.scale>(scale, p.scale, at.scale);
    if constexpr (spec.has_variance) fetch<spec.variance>(variance, p.variance, at.variance);
    if constexpr (spec.has_bias) fetch<spec.bias>(bias, p.bias, at.bias);
#pragma unroll
    for (int i = 0; i < spec.vector; ++i) {
      float value = p.alpha * values[i];
      if constexpr (spec.has_scale) value *= scale[i];
      if constexpr (spec.has_variance) value *= isa::fast_reciprocal(sqrtf(variance[i] + p.epsilon));
      if constexpr (spec.has_bias) value += bias[i];
      values[i] = activate<spec.activation>(value, p.slope);
    }
    store<spec.out>(p.out.data, at.out, values);
  }
}

}  // namespace strop::gpu
