// The reference of the operations in common/definitions.hpp. A thread takes each item, or a block does.
#include "gpu/device/exact.cuh"

namespace strop::gpu {

using DefinitionParams = decltype(spec)::Params;

struct Team {
  static constexpr int size = spec.team;

  int rank = threadIdx.x % size;
  double* shared = reinterpret_cast<double*>(isa::shared_memory());

  template <class Combine>
  double joined(double own, Combine combine) const {
    if constexpr (size > 1) {
      __syncthreads();
      shared[rank] = own;
      __syncthreads();
      own = shared[0];
#pragma unroll 1
      for (int other = 1; other < size; ++other) own = combine(own, shared[other]);
    }
    return own;
  }

  double sum(double own) const {
    return joined(own, [](double one, double other) { return one + other; });
  }
  double largest(double own) const {
    return joined(own, [](double one, double other) { return larger(one, other); });
  }
  static double read(const ExactTensor& from, i64 at) { return gpu::read(from, at); }
  static void write(const ExactTensor& to, i64 at, Sum sum) { gpu::write(to, at, sum); }
};

extern "C" __global__ void __launch_bounds__(definition_threads, 1)
    definition(DefinitionParams const __grid_constant__ p) {
  constexpr int teams = definition_threads / Team::size;
  const Team team;
  isa::await_earlier_grids();
  for (i64 item = i64{blockIdx.x} * teams + threadIdx.x / Team::size; item < p.items; item += i64{gridDim.x} * teams)
    p.compute(item, team);
}

}  // namespace strop::gpu
