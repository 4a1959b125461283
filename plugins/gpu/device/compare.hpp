#pragma once

#include "gpu/device/common.hpp"
#include "strop/plugin/tolerance.hpp"

namespace strop::gpu {

/// As `strop_comparison`.
struct CompareParams {
  const void* actual;
  const void* expected;
  const float* magnitude;
  i64 count;
  DType dtype;
  plugin::Tolerance tolerance;
  u64* first_failure;  ///< Starts with all bits set.
};

}  // namespace strop::gpu
