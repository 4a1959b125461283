// The vector loop, for integer keys without values.
#pragma once

#include <string_view>

#include "cpu/merge/stretch.hpp"

namespace strop::cpu {

struct VectorMerge {
  int lanes = 0;
  /// Advances all the stretches until one has less than a vector left of an input. `flip` is the `KeyOrder`'s.
  void (*advance)(const void* first, const void* second, void* out, std::uint64_t flip, Streams& stretches) = nullptr;
};

/// For the instruction set of this name, which the machine has. Empty if there is none for keys of this size.
VectorMerge vector_merge(std::string_view instruction_set, int key_bytes);

}  // namespace strop::cpu
