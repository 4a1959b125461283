// Copies operands that the copy engine cannot read into the workspace, both in one launch. Each thread writes aligned
// vectors; within a contiguous row it reads two aligned ones and shifts them into place.
#pragma once

#include "cuda/sm90_gemm/repack_spec.hpp"
#include "gpu/device/bits.cuh"

namespace strop::cuda {

using Words = Vector<u32, 4>;

template <class Element>
__forceinline__ Words load_unaligned(const Element* from) {
  const auto address = reinterpret_cast<u64>(from);
  const auto* aligned = reinterpret_cast<const Words*>(address & ~u64{15});
  const Words low = aligned[0];
  const Words high = aligned[1];
  u32 words[] = {low.at[0], low.at[1], low.at[2], low.at[3], high.at[0], high.at[1], high.at[2], high.at[3]};
#pragma unroll
  for (int i = 0; i < 6; ++i) words[i] = (address & 8) != 0 ? words[i + 2] : words[i];
#pragma unroll
  for (int i = 0; i < 5; ++i) words[i] = (address & 4) != 0 ? words[i + 1] : words[i];
  Words result;
#pragma unroll
  for (int i = 0; i < 4; ++i)
    result.at[i] = __funnelshift_r(words[i], words[i + 1], (address & 3 & -sizeof(Element)) * 8);
  return result;
}

template <class Element>
__forceinline__ Words gather(const Element* from, i64 stride, int count) {
  Words result{};
#pragma unroll
  for (int i = 0; i < static_cast<int>(sizeof(Words) / sizeof(Element)); ++i) {
    if (i < count) result.at[i * sizeof(Element) / 4] |= u32{from[i * stride]} << (i * sizeof(Element) % 4 * 8);
  }
  return result;
}

/// Where a job's vector of `count` elements comes from, and the row of the copy that it goes to.
template <class Element, int count>
struct RepackPlace {
  int column;
  const Element* from;
  Words* row;

  __forceinline__ RepackPlace(const RepackJob& job, int index) {
    const auto [place, near_batch] = job.interleaved.divide(index);
    const Division first = (job.by_column ? job.rows : job.row_vectors).divide(place);
    const auto [far_batch, next] = (job.by_column ? job.row_vectors : job.rows).divide(first.quotient);
    const int batch = near_batch + far_batch;  // One of them is 0.
    const int line = job.by_column ? first.remainder : next;
    const auto [outer, inner] = job.inner_batches.divide(batch);
    column = (job.by_column ? next : first.remainder) * count;
    from = static_cast<const Element*>(job.from) + outer * job.outer_batch_stride + inner * job.inner_batch_stride +
           line * job.row_stride + column * job.element_stride;
    row = static_cast<Words*>(job.to) + (i64{batch} * job.rows.value + line) * job.pitch;
  }
};

/// The whole of a kernel.
template <DType type>
__forceinline__ void repack_operands(const RepackParams& p) {
  using Element = Bits<size_of(type)>;
  constexpr int per_vector = sizeof(Words) / sizeof(Element);
  const bool second = static_cast<int>(blockIdx.x) >= p.jobs[0].blocks;
  const RepackJob& job = p.jobs[second ? 1 : 0];
  const int block = blockIdx.x - (second ? p.jobs[0].blocks : 0);
  Words values[RepackParams::vectors_per_thread];
  Words* targets[RepackParams::vectors_per_thread] = {};
  isa::await_earlier_grids();
#pragma unroll
  for (int i = 0; i < RepackParams::vectors_per_thread; ++i) {
    const int index = (block * RepackParams::vectors_per_thread + i) * RepackParams::threads + threadIdx.x;
    if (index >= job.vectors) continue;
    const RepackPlace<Element, per_vector> place(job, index);
    const bool interior = job.element_stride == 1 && place.column > 0 && place.column + 2 * per_vector <= job.width;
    values[i] =
        interior ? load_unaligned(place.from) : gather(place.from, job.element_stride, job.width - place.column);
    targets[i] = place.row + place.column / per_vector;
  }
#pragma unroll
  for (int i = 0; i < RepackParams::vectors_per_thread; ++i) {
    if (targets[i] != nullptr) *targets[i] = values[i];
  }
}

}  // namespace strop::cuda
