#pragma once

#include "cuda/kernels/direct.hpp"
#include "cuda/kernels/epilogue.cuh"

namespace strop::cuda {

__forceinline__ int lane() { return threadIdx.x % warp_size; }

__forceinline__ i64 offset(const ImageStrides& strides, u32 image, int channel, int row, int column) {
  return image * strides.image + i64{channel} * strides.channel + i64{row} * strides.row + i64{column} * strides.column;
}

struct WeightPlace {
  bool present;
  i64 offset;
};

/// A warp's weights. `Layout::locate(p, share, index, half)` says which weight this lane holds in that half of that
/// register, or that it holds a zero; `share` counts the warps along the filters.
template <class Layout>
class Weights {
  static constexpr int vectors = ceil_div(Layout::registers, 4);
  using Four = Vector<u32, 4>;

 public:
  __forceinline__ u32 operator[](int index) const { return held_[index / 4].at[index % 4]; }

  /// Safe while the previous kernel runs.
  static __forceinline__ void prefetch(const DirectParams& p, int share) {
    if constexpr (!spec.prepared) return;
#pragma unroll
    for (int line = lane(); line < vectors * 4; line += warp_size) ptx::prefetch_to_l2(prepared(p, share) + line * 8);
  }

  __forceinline__ void load(const DirectParams& p, int share) {
#pragma unroll
    for (int i = 0; i < vectors; ++i)
      held_[i] = spec.prepared ? prepared(p, share)[i * warp_size + lane()] : gather(p, share, i);
  }

  /// The whole of a kernel with one warp for each share.
  static __forceinline__ void prepare(const DirectParams& p) {
    if constexpr (!spec.prepared) return;
    ptx::await_earlier_grids();
#pragma unroll 1
    for (int i = 0; i < vectors; ++i) prepared(p, blockIdx.x)[i * warp_size + lane()] = gather(p, blockIdx.x, i);
  }

 private:
  static __forceinline__ Four* prepared(const DirectParams& p, int share) {
    return static_cast<Four*>(p.prepared) + i64{share} * vectors * warp_size;
  }

  static __forceinline__ Four gather(const DirectParams& p, int share, int vector) {
    Four four{};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int index = vector * 4 + i / 2;
      const auto [present, at] = Layout::locate(p, share, index, i % 2);
      if (present && index < Layout::registers) four.at[i / 2] |= u32{static_cast<const u16*>(p.w)[at]} << (i % 2 * 16);
    }
    return four;
  }

  Four held_[vectors];
};

}  // namespace strop::cuda
