#pragma once

#include "gpu/device/element.cuh"
#include "gpu/device/slices.hpp"

namespace strop::gpu {

/// The whole of a kernel, which calls `write(first output, totals)` for every `width` outputs.
template <int width, class Write>
__forceinline__ void add_slices(const Slices& slices, Write write) {
  auto* shared = reinterpret_cast<float*>(isa::shared_memory());
  const u32 lanes = Slices::threads / slices.ways;
  const int way = threadIdx.x / lanes;
  const i64 first = (i64{blockIdx.x} * lanes + threadIdx.x % lanes) * width;
  float totals[width] = {};
  // Adds `count` parts that lie `stride` apart. A whole batch is loaded before any is used, so that latencies overlap.
  const auto add = [&totals](const float* parts, i64 stride, int count) {
    constexpr int batch = smaller(8, 32 / width);
#pragma unroll 1
    for (; count > 0; count -= batch, parts += batch * stride) {
      float loaded[batch][width] = {};
#pragma unroll
      for (int part = 0; part < batch; ++part) {
        if (part < count) load<f32>(loaded[part], parts, part * stride);
      }
#pragma unroll
      for (int i = 0; i < batch * width; ++i) totals[i % width] += loaded[i / width][i % width];
    }
  };
  const int own_slices = first < slices.outputs ? ceil_div(slices.count - way, slices.ways) : 0;
  isa::await_earlier_grids();

  add(slices.sums + way * slices.outputs + first, slices.ways * slices.outputs, own_slices);
  if (slices.ways > 1) {
    store<f32>(shared, threadIdx.x * width, totals);
    __syncthreads();
  }
  if (way != 0 || first >= slices.outputs) return;
  add(shared + (lanes + threadIdx.x) * width, lanes * width, slices.ways - 1);
  write(first, totals);
}

}  // namespace strop::gpu
