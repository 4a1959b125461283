#pragma once

#include "gpu/merge/operands_spec.hpp"

namespace strop::gpu {

/// A block counts its share of the output in 32 bits.
inline constexpr i64 merge_largest_share = i64{1} << 30U;

/// A ring's first elements are repeated after its last, so that a thread can read on without wrapping around.
inline constexpr int merge_overhang = 32;

struct MergeSpec {
  DType key = DType::i32;
  int value_bytes = 0;
  bool descending = false;
  bool vector_loads = false;   ///< Every input is packed and aligned to 16 bytes.
  bool vector_stores = false;  ///< Likewise every output.
  bool asynchronous = false;   ///< The architecture has `cp.async`.
  int threads = 128;
  int items = 15;  ///< A thread's outputs in a tile. One less than a power of two, which spreads lanes over the banks.
  int stages = 2;  ///< The tiles that a ring holds. A power of two.
  int resident = 1;  ///< Blocks on a multiprocessor.

  constexpr int tile() const { return threads * items; }
  /// Of a ring, in elements. What a stage has beyond a tile lets loads start on a vector.
  constexpr int capacity() const { return stages * threads * (items + 1); }
  /// Two rings and a tile, of keys or of values.
  constexpr int column_bytes(int element_bytes) const {
    return (2 * (capacity() + merge_overhang) + tile()) * element_bytes;
  }
  constexpr int shared_bytes() const { return column_bytes(size_of(key) + value_bytes) + 32; }
};

struct MergeParams {
  MergeOperands operands;
  i64 share;              ///< Each block's outputs, a multiple of 16.
  double first_fraction;  ///< Of all elements, those of the first input.
};

}  // namespace strop::gpu
