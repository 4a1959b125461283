// Finds an output that overlaps another tensor of a call, by sorting in place of comparing every pair.
#pragma once

#include <algorithm>
#include <span>

#include "graph/schedule.hpp"
#include "problem/fail.hpp"
#include "problem/layout.hpp"

namespace strop::detail {

/// The addresses from a tensor's first byte to its last.
struct Extent {
  Extent(const Slot& slot, const void* data, bool output) : slot(&slot), data(data), output(output) {
    const Footprint reach = footprint(slot.tensor);
    begin = reinterpret_cast<std::intptr_t>(data) + reach.begin;
    end = begin + reach.bytes();
  }

  bool empty() const { return begin == end; }

  const Slot* slot;
  const void* data;
  bool output;
  std::int64_t begin;
  std::int64_t end;
};

/// Sorts by `begin`, and raises each `end` to the highest so far. The extents so fall into runs, with gaps between.
inline void sort_extents(std::span<Extent> extents) {
  std::ranges::sort(extents, {}, &Extent::begin);
  for (std::size_t at = 1; at < extents.size(); ++at) extents[at].end = std::max(extents[at].end, extents[at - 1].end);
}

inline bool meets_any(const Extent& extent, std::span<const Extent> sorted) {
  const auto beyond = std::ranges::lower_bound(sorted, extent.end, {}, &Extent::begin);
  return !extent.empty() && beyond != sorted.begin() && std::prev(beyond)->end > extent.begin;
}

inline void compare_pairs(std::span<const Extent> run) {
  for (const Extent& written : run) {
    if (!written.output) continue;
    const Tensor& tensor = written.slot->tensor;
    const Footprint reach = footprint(tensor);
    for (const Extent& other : run) {
      const Tensor& rival = other.slot->tensor;
      if (&other != &written && intersect(written.data, reach, other.data, footprint(rival)) &&
          !interleaved(tensor, written.data, rival, other.data) &&
          !interleaved(rival, other.data, tensor, written.data)) {
        reject("graph: the output {} overlaps {}", written.slot->name, other.slot->name);
      }
    }
  }
}

/// Throws if an output among these, none of which is empty, shares a byte with another.
inline void require_apart(std::span<Extent> extents) {
  sort_extents(extents);
  for (auto first = extents.begin(); first != extents.end();) {
    auto last = std::next(first);
    while (last != extents.end() && last->begin < std::prev(last)->end) ++last;
    if (last - first > 1) compare_pairs({first, last});
    first = last;
  }
}

}  // namespace strop::detail
