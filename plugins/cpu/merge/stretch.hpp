// Pieces of a merge that can be worked on apart.
#pragma once

#include <array>
#include <cstdint>

namespace strop::cpu {

/// A point on the merge path: how many elements of each input come before it.
struct Cut {
  std::int64_t first;
  std::int64_t second;

  std::int64_t out() const { return first + second; }
};

/// What is left to merge between two cuts. No loop reads outside it, whether the inputs are sorted or not.
struct Stretch {
  Cut at;
  Cut end;

  std::int64_t size() const { return end.out() - at.out(); }
  bool has_of_each(std::int64_t count) const {
    return end.first - at.first >= count && end.second - at.second >= count;
  }
};

/// Each step of a merge waits for the last one's comparison, so a thread advances several stretches in turn.
inline constexpr int streams = 4;
using Streams = std::array<Stretch, streams>;

}  // namespace strop::cpu
