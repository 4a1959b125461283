#pragma once

#include <functional>

namespace strop::detail {

/// A quick hash of a few values, for tables in memory. It is never stored.
struct Hash {
  std::size_t value = 0;

  template <class Part>
  void mix(const Part& part) {
    value = (value ^ std::hash<Part>{}(part)) * 0x100000001b3;
  }

  template <class Parts>
  void mix_all(const Parts& parts) {
    for (const auto& part : parts) mix(part);
  }
};

}  // namespace strop::detail
