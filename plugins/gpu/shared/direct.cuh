#pragma once

#include "gpu/device/element.cuh"
#include "gpu/shared/direct_spec.hpp"

namespace strop::gpu {

__forceinline__ int lane() { return threadIdx.x % warp_size; }

__forceinline__ i64 offset(const ImageStrides& strides, u32 image, int channel, int row, int column) {
  return image * strides.image + i64{channel} * strides.channel + i64{row} * strides.row + i64{column} * strides.column;
}

}  // namespace strop::gpu
