// The vector loops, for packed keys of 4 and 8 bytes with values of up to 8.
#pragma once

#include <string_view>

#include "cpu/merge/stretch.hpp"

namespace strop::cpu {

/// The keys or the values.
struct VectorColumn {
  const void* first = nullptr;
  const void* second = nullptr;
  void* out = nullptr;
};

struct VectorOperands {
  VectorColumn keys;
  VectorColumn values;
  int value_bytes;
  std::uint64_t flip;  ///< These two are the `KeyOrder`'s.
  std::uint64_t infinity;
};

struct VectorMerge {
  int lanes = 0;
  /// Advances all the stretches until one has less than a vector left of an input.
  void (*advance)(const VectorOperands& operands, Streams& stretches) = nullptr;
};

/// What keys and values ask of a loop.
enum class VectorKind { integers, integer_pairs, reals };

/// For the instruction set of this name, which the machine has. Empty if there is none for keys of this size.
VectorMerge vector_merge(std::string_view instruction_set, int key_bytes, VectorKind kind);

}  // namespace strop::cpu
