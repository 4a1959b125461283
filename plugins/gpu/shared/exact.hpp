// The host side of device/exact.cuh.
#pragma once

#include "gpu/device/exact.hpp"
#include "gpu/shared/plain_reference.hpp"

namespace strop::gpu {

static_assert(exact_rank == max_rank);

inline ExactTensor exact_tensor(const std::optional<Operand>& operand, const Arguments& arguments) {
  if (!operand) return {};
  ExactTensor tensor{operand->address(arguments), operand->dtype, {}};
  std::ranges::copy(operand->strides, tensor.strides);
  return tensor;
}

inline float* magnitudes(const std::optional<Operand>& operand, const Arguments& arguments) {
  return operand ? static_cast<float*>(operand->address(arguments)) : nullptr;
}

}  // namespace strop::gpu
