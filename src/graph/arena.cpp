#include "graph/arena.hpp"

#include <algorithm>
#include <map>
#include <numeric>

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

}  // namespace

// No one order is best. By time, a chain's blocks take turns at the two ends of the least possible size; by size, large
// blocks are not pushed out by small ones. So this tries both.
Arena::Arena(std::span<const Lifetime> blocks) {
  for (const Lifetime& block : blocks) blocks_.push_back({padded(block), 0});
  Arena by_size = *this;
  const std::size_t peak = peak_bytes(blocks);
  std::vector<std::size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  for (const std::size_t index : order) place(index, peak);
  if (bytes_ == peak) return;

  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t index) { return blocks[index].bytes; });
  for (const std::size_t index : order) by_size.place(index, 0);
  if (by_size.bytes_ < bytes_) *this = std::move(by_size);
}

std::size_t Arena::add(Lifetime block) {
  blocks_.push_back({padded(block), 0});
  place(blocks_.size() - 1, 0);
  return blocks_.back().offset;
}

/// At the bottom if that is free, else right under `ceiling` if that is, else in the lowest gap.
void Arena::place(std::size_t index, std::size_t ceiling) {
  auto& [lifetime, offset] = blocks_[index];
  if (lifetime.bytes == 0) return;
  std::size_t highest = 0;
  for (const std::size_t other : by_offset_) {
    const Placed& rival = blocks_[other];
    if (rival.lifetime.last < lifetime.first || lifetime.last < rival.lifetime.first) continue;
    const std::size_t end = rival.offset + rival.lifetime.bytes;
    if (rival.offset < offset + lifetime.bytes) offset = std::max(offset, end);
    highest = std::max(highest, end);
  }
  if (offset != 0 && highest + lifetime.bytes <= ceiling) offset = ceiling - lifetime.bytes;
  bytes_ = std::max(bytes_, checked(offset + lifetime.bytes));
  const auto offset_of = [&](std::size_t each) { return blocks_[each].offset; };
  by_offset_.insert(std::ranges::upper_bound(by_offset_, offset_of(index), {}, offset_of), index);
}

}  // namespace strop::detail
