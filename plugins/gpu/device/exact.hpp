// A reference takes its types and its program at run time, so that one binary serves many problems.
#pragma once

#include "gpu/device/epilogue_spec.hpp"
#include "strop/plugin/tolerance.hpp"

namespace strop::gpu {

inline constexpr int exact_rank = 16;

struct ExactTensor {
  void* data;  ///< Null if absent.
  DType dtype;
  i64 strides[exact_rank];
};

}  // namespace strop::gpu
