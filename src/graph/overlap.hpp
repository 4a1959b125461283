// Finds an output that overlaps another tensor of a call, by sorting in place of comparing every pair.
#pragma once

#include <algorithm>
#include <limits>
#include <span>
#include <utility>

#include "graph/placement.hpp"
#include "problem/fail.hpp"
#include "problem/layout.hpp"

namespace strop::detail {

/// The addresses from a tensor's first byte to its last or, once it is folded, their places within a period.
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

/// Takes a run's addresses modulo `period`, counted from its first. False if one of them wraps around.
inline bool fold(std::span<Extent> run, std::int64_t period) {
  const std::int64_t origin = folded(run.front().slot->tensor, run.front().data, period).begin;
  for (Extent& extent : run) {
    const Footprint reach = folded(extent.slot->tensor, extent.data, period);
    extent.begin = (reach.begin - origin + period) % period;
    extent.end = extent.begin + reach.bytes();
    if (extent.end > period) return false;
  }
  return true;
}

/// Folds a run by the longest of its first tensor's strides that serves and is below `limit`. Gives that, or else 0.
inline std::int64_t fold_below(std::span<Extent> run, std::int64_t limit) {
  const Tensor& tensor = run.front().slot->tensor;
  for (;;) {
    std::int64_t period = 0;
    for (const std::int64_t stride : tensor.strides) {
      if (const std::int64_t bytes = std::abs(stride) * size_of(tensor.dtype); bytes < limit)
        period = std::max(period, bytes);
    }
    if (period == 0 || fold(run, period)) return period;
    limit = period;
  }
}

/// Throws if an output among these, none of which is empty, shares a byte with another. Slices of one buffer form a
/// single run, but fall apart once they are folded by its strides.
// NOLINTNEXTLINE(misc-no-recursion): the period shrinks each time.
inline void require_apart(std::span<Extent> extents, std::int64_t period = std::numeric_limits<std::int64_t>::max()) {
  sort_extents(extents);
  for (auto first = extents.begin(); first != extents.end();) {
    auto last = std::next(first);
    while (last != extents.end() && last->begin < std::prev(last)->end) ++last;
    const std::span run(std::exchange(first, last), last);
    if (run.size() == 1) continue;
    if (const std::int64_t shorter = fold_below(run, period); shorter != 0) {
      require_apart(run, shorter);
    } else {
      compare_pairs(run);
    }
  }
}

}  // namespace strop::detail
