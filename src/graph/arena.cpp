#include "graph/arena.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "problem/fail.hpp"

namespace strop::detail {
namespace {

constexpr std::size_t largest_arena = std::size_t{1} << 62U;

Lifetime padded(Lifetime block) {
  block.bytes = (block.bytes + Arena::alignment - 1) / Arena::alignment * Arena::alignment;
  return block;
}

std::size_t checked(std::size_t bytes) {
  if (bytes > largest_arena) reject("graph: its intermediates together overflow 64-bit addressing");
  return bytes;
}

/// The most bytes that are in use at one step.
std::size_t peak_bytes(std::span<const Lifetime> blocks) {
  std::multimap<std::size_t, std::size_t> live;  // Sizes by last step.
  std::size_t sum = 0;
  std::size_t peak = 0;
  for (const Lifetime& block : blocks) {
    for (; !live.empty() && live.begin()->first < block.first; live.erase(live.begin())) sum -= live.begin()->second;
    sum = checked(sum + live.emplace(block.last, padded(block).bytes)->second);
    peak = std::max(peak, sum);
  }
  return peak;
}

void occupy(std::map<std::size_t, std::size_t>& runs, std::size_t begin, std::size_t end) {
  auto next = runs.upper_bound(begin);
  if (next != runs.begin() && std::prev(next)->second >= begin) begin = (--next)->first;
  for (; next != runs.end() && next->first <= end; next = runs.erase(next)) end = std::max(end, next->second);
  runs.emplace_hint(next, begin, end);
}

/// Calls `visit(node, inside)` for the nodes that make up a lifetime, and for those above them.
template <class Visit>
void for_each_period(std::size_t leaves, const Lifetime& block, Visit visit) {
  for (std::size_t low = leaves + block.first, high = leaves + block.last + 1; low < high; low /= 2, high /= 2) {
    if (low % 2 != 0) visit(low++, true);
    if (high % 2 != 0) visit(--high, true);
  }
  for (std::size_t low = (leaves + block.first) / 2, high = (leaves + block.last) / 2; low != 0; low /= 2, high /= 2) {
    visit(low, false);
    if (high != low) visit(high, false);
  }
}

}  // namespace

// No one order is best. By time, a chain's blocks take turns at the two ends of the least possible size; by size, large
// blocks are not pushed out by small ones. So this tries both.
Arena::Arena(std::size_t steps, std::span<const Lifetime> blocks)
    : periods_(2 * std::bit_ceil(steps)), offsets_(blocks.size()) {
  Arena by_size = *this;
  const std::size_t peak = peak_bytes(blocks);
  std::vector<std::size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  for (const std::size_t index : order) offsets_[index] = place(blocks[index], peak);
  if (bytes_ == peak) return;

  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t index) { return blocks[index].bytes; });
  for (const std::size_t index : order) by_size.offsets_[index] = by_size.add(blocks[index]);
  if (by_size.bytes_ < bytes_) *this = std::move(by_size);
}

/// At the bottom if that is free, else right under `ceiling` if that is, else in the lowest gap.
std::size_t Arena::place(Lifetime block, std::size_t ceiling) {
  // So many gaps that are too small are passed before the block goes on top.
  constexpr int patience = 64;
  const std::size_t size = padded(block).bytes;
  if (size == 0) return 0;
  std::vector<const Runs*> rivals;
  std::size_t highest = 0;
  for_each_period(periods_.size() / 2, block, [&](std::size_t node, bool inside) {
    const Runs& runs = inside ? periods_[node].at_times : periods_[node].throughout;
    if (!runs.empty()) highest = std::max(highest, rivals.emplace_back(&runs)->rbegin()->second);
  });

  std::size_t offset = 0;
  for (std::size_t before = 1, round = 0; std::exchange(before, offset) != offset; ++round) {
    for (const Runs* runs : rivals) {
      const auto beyond = runs->lower_bound(offset + size);
      if (beyond != runs->begin()) offset = std::max(offset, std::prev(beyond)->second);
    }
    if (round == patience) offset = highest;
  }
  if (offset != 0 && highest + size <= ceiling) offset = ceiling - size;
  bytes_ = std::max(bytes_, checked(offset + size));
  for_each_period(periods_.size() / 2, block, [&](std::size_t node, bool inside) {
    occupy(periods_[node].at_times, offset, offset + size);
    if (inside) occupy(periods_[node].throughout, offset, offset + size);
  });
  return offset;
}

}  // namespace strop::detail
