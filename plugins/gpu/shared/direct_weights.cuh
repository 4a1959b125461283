#pragma once

#include "gpu/shared/direct.cuh"

namespace strop::gpu {

/// A warp's weights. `Layout::read(p, share, index, lane)` gives the two that a lane holds in that register;
/// `share` counts the warps whose weights differ.
template <class Layout>
class Weights {
  static constexpr int vectors = ceil_div(Layout::registers, 4);
  using Params = typename Layout::Params;
  using Four = Vector<u32, 4>;

 public:
  __forceinline__ u32 operator[](int index) const { return held_[index / 4].at[index % 4]; }

  /// Safe while the previous kernel runs.
  static __forceinline__ void prefetch(const Params& p, int share) {
    if constexpr (spec.prepared) {
#pragma unroll
      for (int line = lane(); line < vectors * 4; line += warp_size) isa::prefetch_to_l2(prepared(p, share) + line * 8);
    }
  }

  __forceinline__ void load(const Params& p, int share) {
#pragma unroll
    for (int i = 0; i < vectors; ++i)
      held_[i] = spec.prepared ? prepared(p, share)[i * warp_size + lane()] : gather(p, share, i);
  }

  /// Any register of any lane, from memory.
  static __forceinline__ u32 read(const Params& p, int share, int index, int lane) {
    if constexpr (!spec.prepared) return Layout::read(p, share, index, lane);
    return prepared(p, share)[index / 4 * warp_size + lane].at[index % 4];
  }

  /// Adds zero times each weight, which is a NaN unless the weight is finite.
  __forceinline__ void multiply_zeros(Fragment& sums) const {
#pragma unroll
    for (int i = 0; i < Layout::registers; ++i) multiply_add<spec.input>(sums, {0, 0}, (*this)[i]);
  }

  /// The whole of a kernel with one warp for each share.
  static __forceinline__ void prepare(const Params& p) {
    if constexpr (spec.prepared) {
      isa::await_earlier_grids();
#pragma unroll 1
      for (int i = 0; i < vectors; ++i) prepared(p, blockIdx.x)[i * warp_size + lane()] = gather(p, blockIdx.x, i);
    }
  }

 private:
  static __forceinline__ Four* prepared(const Params& p, int share) {
    return static_cast<Four*>(p.prepared) + i64{share} * vectors * warp_size;
  }

  static __forceinline__ Four gather(const Params& p, int share, int vector) {
    Four four{};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (vector * 4 + i < Layout::registers) four.at[i] = Layout::read(p, share, vector * 4 + i, lane());
    }
    return four;
  }

  Four held_[vectors];
};

}  // namespace strop::gpu
