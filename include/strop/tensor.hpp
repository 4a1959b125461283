#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "strop/export.hpp"
#include "strop/types.hpp"

namespace strop {

using Dims = std::vector<std::int64_t>;

inline constexpr int max_rank = 16;

/// No kernel gains from pointers that are better aligned than this.
inline constexpr int full_alignment = 16;

/// Describes an array; it holds no data.
struct Tensor {
  DType dtype = f32;
  Dims shape{};    ///< Logical, in PyTorch's order whatever the layout.
  Dims strides{};  ///< In elements; zero and negative ones are allowed. Empty means packed and row-major.
  int alignment = full_alignment;  ///< A power of two, in bytes, that divides the address of element 0.
  bool constant = false;           ///< The values stay the same from run to run, so a plan may prepare them.

  bool operator==(const Tensor&) const = default;
};

/// Packed, with the last dimension innermost.
STROP_API Tensor row_major(DType dtype, Dims shape);
/// Packed, with the last two dimensions stored transposed.
STROP_API Tensor column_major(DType dtype, Dims shape);
/// Packed, with dimension 1 innermost. `shape` is still N, C, spatial...
STROP_API Tensor channels_last(DType dtype, Dims shape);

inline Tensor nchw(DType dtype, Dims shape) { return row_major(dtype, std::move(shape)); }
inline Tensor nhwc(DType dtype, Dims shape) { return channels_last(dtype, std::move(shape)); }

inline Tensor constant(Tensor tensor) {
  tensor.constant = true;
  return tensor;
}

/// What `Tensor::alignment` may promise of this address.
inline int alignment_of(const void* pointer) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(pointer) | std::uintptr_t{full_alignment};
  return static_cast<int>(address & (~address + 1));
}

/// The memory that a tensor reaches, in bytes from element 0. `begin` is negative where a stride is.
struct Footprint {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t bytes() const { return end - begin; }
};

STROP_API std::int64_t element_count(const Tensor& tensor);
STROP_API Footprint footprint(const Tensor& tensor);

}  // namespace strop
