// What the references share.
#pragma once

#include "common/exact.hpp"
#include "gpu/device/element.cuh"

namespace strop::gpu {

__forceinline__ double read(const ExactTensor& tensor, i64 at) { return load_real(tensor.dtype, tensor.data, at); }

__forceinline__ void write(const ExactTensor& tensor, i64 at, Sum sum) {
  store(tensor.dtype, tensor.data, at, static_cast<float>(sum.value));
  if (is_fp8(tensor.dtype))
    static_cast<unsigned char*>(tensor.data)[at] = plugin::to_fp8(tensor.dtype, static_cast<float>(sum.value));
  if (tensor.magnitudes != nullptr) tensor.magnitudes[at] = static_cast<float>(sum.magnitude);
}

}  // namespace strop::gpu
