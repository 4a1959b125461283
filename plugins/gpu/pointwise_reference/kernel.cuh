// The GPU's pointwise reference: each output by its definition, in double precision.
#include "gpu/device/exact.cuh"

namespace strop::gpu {

extern "C" __global__ void __launch_bounds__(256, 1)
    pointwise_reference(PointwiseReferenceParams const __grid_constant__ p) {
  isa::await_earlier_grids();
  for (i64 position = i64{blockIdx.x} * blockDim.x + threadIdx.x; position < p.count;
       position += i64{gridDim.x} * blockDim.x) {
    const auto element = [&](const ExactTensor& from) {
      return read(from, offset_at(from, p.shape, p.rank, position));
    };
    double term = p.alpha * element(p.x);
    if (p.scale.data != nullptr) term *= element(p.scale);
    if (p.variance.data != nullptr) term /= sqrt(element(p.variance) + p.epsilon);
    const double bias = p.bias.data != nullptr ? element(p.bias) : 0;
    const Sum sum{exact(p.activation, term + bias, p.slope), fabs(term) + fabs(bias)};
    write(p.out, p.magnitude, offset_at(p.out, p.shape, p.rank, position),
          through(p.program, sum, p.tolerance, [&](unsigned which) { return element(p.operands[which]); }));
  }
}

}  // namespace strop::gpu
