// What the references share.
#pragma once

#include "common/exact.hpp"
#include "gpu/device/element.cuh"
#include "gpu/device/exact.hpp"

namespace strop::gpu {

/// Takes the lowest digit off a number.
__forceinline__ i64 next_digit(i64& number, i64 base) {
  const i64 digit = number % base;
  number /= base;
  return digit;
}

/// Where the element lies that has this place in row-major order, among the first `rank` dimensions of `shape`.
__forceinline__ i64 offset_at(const ExactTensor& tensor, const i64* shape, int rank, i64 position) {
  i64 offset = 0;
#pragma unroll 1
  for (int dim = rank - 1; dim >= 0; --dim) offset += next_digit(position, shape[dim]) * tensor.strides[dim];
  return offset;
}

__forceinline__ double read(const ExactTensor& tensor, i64 at) { return load(tensor.dtype, tensor.data, at); }

__forceinline__ void write(const ExactTensor& tensor, float* magnitudes, i64 at, Sum sum) {
  store(tensor.dtype, tensor.data, at, static_cast<float>(sum.value));
  if (magnitudes != nullptr) magnitudes[at] = static_cast<float>(sum.magnitude);
}

}  // namespace strop::gpu
