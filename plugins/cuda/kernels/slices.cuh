#pragma once

#include "cuda/kernels/element.cuh"
#include "cuda/kernels/slices.hpp"

namespace strop::cuda {

/// The whole of a kernel, which calls `write(first output, totals)` for every `width` outputs.
template <int width, class Write>
__forceinline__ void add_slices(const Slices& slices, Write write) {
  char* shared = ptx::shared_memory();
  const u32 lanes = Slices::threads / slices.ways;
  const int way = threadIdx.x / lanes;
  const i64 first = (i64{blockIdx.x} * lanes + threadIdx.x % lanes) * width;
  float totals[width] = {};
  const auto add = [&totals](const void* sums, i64 at) {
    float part[width];
    load<f32>(part, sums, at);
#pragma unroll
    for (int i = 0; i < width; ++i) totals[i] += part[i];
  };
  ptx::await_earlier_grids();

  if (first < slices.outputs) {
#pragma unroll 8
    for (int slice = way; slice < slices.count; slice += slices.ways) add(slices.sums, slice * slices.outputs + first);
  }
  if (slices.ways > 1) {
    store<f32>(shared, threadIdx.x * width, totals);
    __syncthreads();
  }
  if (way != 0 || first >= slices.outputs) return;
#pragma unroll 4
  for (int other = 1; other < slices.ways; ++other) add(shared, (other * lanes + threadIdx.x) * width);
  write(first, totals);
}

}  // namespace strop::cuda
