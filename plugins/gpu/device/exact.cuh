// What the references share.
#pragma once

#include "common/exact.hpp"
#include "gpu/device/element.cuh"

namespace strop::gpu {

__forceinline__ double read(const ExactTensor& tensor, i64 at) { return load(tensor.dtype, tensor.data, at); }

__forceinline__ void write(const ExactTensor& tensor, i64 at, Sum sum) {
  store(tensor.dtype, tensor.data, at, static_cast<float>(sum.value));
  if (tensor.magnitudes != nullptr) tensor.magnitudes[at] = static_cast<float>(sum.magnitude);
}

}  // namespace strop::gpu
