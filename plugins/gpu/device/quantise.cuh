// What the kernels that quantise share.
#pragma once

#include "gpu/device/tile.cuh"

namespace strop::gpu {

/// The larger magnitude, or NaN if either is.
struct LargerSize {
  __forceinline__ float operator()(float first, float second) const {
    return isa::maximum(fabsf(first), fabsf(second));
  }
};

/// Combines teams of neighbouring threads, with a place in `shared` for each warp. The whole block calls it.
template <int team>
__forceinline__ float largest_in_team(float own, float* shared) {
  own = reduce_lanes<smaller(team, warp_size)>(own, LargerSize());
  if constexpr (team > warp_size) {
    constexpr int warps = team / warp_size;
    __syncthreads();
    if (lane() == 0) shared[threadIdx.x / warp_size] = own;
    __syncthreads();
    return reduce_lanes<warps>(shared[threadIdx.x / team * warps + lane() % warps], LargerSize());
  }
  return own;
}

}  // namespace strop::gpu
