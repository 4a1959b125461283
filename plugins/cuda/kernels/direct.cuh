#pragma once

#include "cuda/kernels/direct.hpp"
#include "cuda/kernels/element.cuh"

namespace strop::cuda {

__forceinline__ int lane() { return threadIdx.x % warp_size; }

__forceinline__ i64 offset(const ImageStrides& strides, u32 image, int channel, int row, int column) {
  return image * strides.image + i64{channel} * strides.channel + i64{row} * strides.row + i64{column} * strides.column;
}

}  // namespace strop::cuda
