// Descriptors for Hopper's copy engine. They are encoded once, without an address, which each run then fills in.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "cuda/hopper/tensor_map_spec.hpp"
#include "strop/tensor.hpp"

namespace strop::cuda {

/// Four dimensions, of which the first is contiguous.
struct Boxed {
  DType dtype = f16;
  std::array<std::int64_t, 4> sizes{1, 1, 1, 1};
  std::array<std::int64_t, 4> strides{1, 0, 0, 0};  ///< In elements.

  /// Whether the copy engine can reach it at an address with this alignment.
  bool reachable(int alignment) const;
};

/// The copy engine rounds a factor in f32 to TF32 on its way. The tensor cores would drop the low bits instead.
enum class MapUse { factor, exact };

/// A dimension of a tensor, of which a box takes every `step`th of `box` elements.
struct BoxAxis {
  std::int64_t size, stride;
  int box = 1, step = 1;
};

/// The first axis is contiguous.
TensorMap box_map(DType dtype, MapUse use, const std::vector<BoxAxis>& axes, bool swizzled);

/// Boxes of `inner` by `outer` elements. Rows of 32, 64 or 128 bytes can be swizzled.
TensorMap tiled_map(const Boxed& tensor, MapUse use, int inner, int outer, bool swizzled = true);

/// How windows slide along one dimension of an image.
struct Slide {
  std::int64_t padding;  ///< How far the first window's corner lies before the first pixel.
  std::int64_t beyond;   ///< How far the last one's may lie beyond the last pixel.
  std::int64_t stride;
  std::int64_t positions;
  std::int64_t reach;  ///< From a window's corner to its last tap.
  std::int64_t dilation;
};

/// An image whose windows the copy engine gathers.
struct Windowed {
  Tensor image;
  std::vector<Slide> slides;  ///< From the innermost dimension outwards.

  /// Why it cannot; empty if it can.
  std::string refusal() const;
};

TensorMap im2col_map(const Windowed& input, MapUse use, int channels, int pixels);

void set_address(TensorMap& map, const void* address);

}  // namespace strop::cuda
