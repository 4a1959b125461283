#pragma once

#include "gpu/device/tile.cuh"
#include "gpu/shared/direct_spec.hpp"

namespace strop::gpu {

__forceinline__ i64 offset(const ImageStrides& strides, u32 image, int channel, int row, int column) {
  return image * strides.image + i64{channel} * strides.channel + i64{row} * strides.row + i64{column} * strides.column;
}

}  // namespace strop::gpu
