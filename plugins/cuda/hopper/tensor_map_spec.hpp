#pragma once

namespace strop::cuda {

/// A CUtensorMap, for code that includes no toolkit header.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

}  // namespace strop::cuda
