// sums[i] = scale * (weights[0] * x[2i] + weights[1] * x[2i + 1]), in two launches.
#include "twice.h"

__constant__ T weights[2];

namespace steps {

template <class Element, int Threads>
__global__ void weigh(Element* scratch, const Element* x, long n) {
  extern __shared__ __align__(8) unsigned char bytes[];
  Element* staged = reinterpret_cast<Element*>(bytes) + STAGING_OFFSET;
  const long i = long{blockIdx.x} * Threads + threadIdx.x;
  if (i >= n) return;
  staged[threadIdx.x] = weights[i % 2] * x[i];
  scratch[i] = staged[threadIdx.x];
}

}  // namespace steps

extern "C" __global__ void add_pairs(T* sums, const T* scratch, T scale, long n) {
#pragma unroll loop_unroll_factor
  for (int step = 0; step < 2; ++step) {
    const int i = twice(blockIdx.x * blockDim.x + threadIdx.x) + step;
    if (twice(i) < n) sums[i] = scale * (scratch[twice(i)] + scratch[twice(i) + 1]);
  }
}
