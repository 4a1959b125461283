// Descriptors for Hopper's copy engine. They are encoded once, without an address, which each run then fills in.
#pragma once

#include <array>

#include "cuda/kernels/sm90/tensor_map.hpp"
#include "strop/plugin/operations.hpp"

namespace strop::cuda {

/// Four dimensions, of which the first is contiguous.
struct Boxed {
  DType dtype = f16;
  std::array<std::int64_t, 4> sizes{1, 1, 1, 1};
  std::array<std::int64_t, 4> strides{1, 0, 0, 0};  ///< In elements.

  /// Whether the copy engine can reach it at an address with this alignment.
  bool reachable(int alignment) const;
};

/// Boxes of `inner` by `outer` elements. Rows of 32, 64 or 128 bytes can be swizzled.
TensorMap tiled_map(const Boxed& tensor, int inner, int outer, bool swizzled = true);

/// Why the copy engine cannot gather this convolution's input; empty if it can.
std::string im2col_refusal(const plugin::Conv& conv);
TensorMap im2col_map(const plugin::Conv& conv, int channels, int pixels);

void set_address(TensorMap& map, const void* address);

}  // namespace strop::cuda
