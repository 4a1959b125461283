#pragma once

#include "gpu/device/common.hpp"

namespace strop::cuda {

using namespace gpu;

/// A CUtensorMap, for code that includes no toolkit header.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

}  // namespace strop::cuda
