// The GPU's pointwise reference: each output by its definition, in double precision.
#include "gpu/device/exact.cuh"

namespace strop::gpu {

__forceinline__ i64 offset_at(const ReferenceTensor& tensor, int rank, i64 position) {
  i64 offset = 0;
#pragma unroll 1
  for (int dim = rank - 1; dim >= 0; --dim) offset += next_digit(position, tensor.shape[dim]) * tensor.strides[dim];
  return offset;
}

extern "C" __global__ void __launch_bounds__(256, 1)
    pointwise_reference(PointwiseReferenceParams const __grid_constant__ p) {
  isa::await_earlier_grids();
  for (i64 position = i64{blockIdx.x} * blockDim.x + threadIdx.x; position < p.count;
       position += i64{gridDim.x} * blockDim.x) {
    const auto read = [&](const ReferenceTensor& from) -> double {
      return load(from.dtype, from.data, offset_at(from, p.rank, position));
    };
    const auto write = [&](const ReferenceTensor& to, double value) {
      const i64 at = offset_at(to, p.rank, position);
      if (to.dtype == f32) store<f32>(to.data, at, static_cast<float>(value));
      if (to.dtype == f16) store<f16>(to.data, at, static_cast<float>(value));
      if (to.dtype == bf16) store<bf16>(to.data, at, static_cast<float>(value));
    };
    double term = p.alpha * read(p.x);
    if (p.scale.data != nullptr) term *= read(p.scale);
    if (p.variance.data != nullptr) term /= sqrt(read(p.variance) + p.epsilon);
    const double bias = p.bias.data != nullptr ? read(p.bias) : 0;
    write(p.out, exact_activation(p.activation, term + bias, p.slope));
    if (p.magnitude.data != nullptr) write(p.magnitude, fabs(term) + fabs(bias));
  }
}

}  // namespace strop::gpu
