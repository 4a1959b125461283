#include "cpu/copy.hpp"

#include <algorithm>
#include <array>

namespace strop::cpu {
namespace {

void copy_planes(const Simd& simd, Source from, Destination to, std::span<const Loop> loops) {
  const Loop& outer = loops[0];
  if (loops.size() > 2) {
    for (std::int64_t at = 0; at < outer.size; ++at)
      copy_planes(simd, from + at * outer.from, to + at * outer.to, loops.subspan(1));
    return;
  }
  const Loop& inner = loops[1];
  simd.copy({from.address(), from.type, outer.from, inner.from}, {to.address(), to.type, outer.to, inner.to},
            outer.size, inner.size);
}

}  // namespace

void copy(const Simd& simd, Source from, Destination to, const BoxLoops& box, const Loop& outer, const Loop& inner) {
  const auto along = [&box](int dim) { return Loop{box.size[dim], box.from[dim], box.to[dim]}; };
  // Two idle loops in front make a plane of any copy. Loops that walk both sides as one are joined.
  std::array<Loop, 8> kept{{{1, 0, 0}, {1, 0, 0}}};
  Loop* const first = kept.data() + 2;
  Loop* end = first;
  for (const Loop& loop : {along(0), along(1), along(2), along(3), outer, inner}) {
    if (loop.size <= 0) return;
    if (loop.size == 1) continue;
    if (end != first && end[-1].from == loop.size * loop.from && end[-1].to == loop.size * loop.to) {
      end[-1] = {end[-1].size * loop.size, loop.from, loop.to};
    } else {
      *end++ = loop;
    }
  }
  // The plane's columns are the loop that writes adjacent elements, and its rows the one that reads them.
  const auto move_last = [first](Loop* last, std::int64_t Loop::*side) {
    if (Loop* unit = std::ranges::find(first, last, 1, side); unit != last) std::rotate(unit, unit + 1, last);
  };
  move_last(end, &Loop::to);
  if (end != first && end[-1].from != 1) move_last(end - 1, &Loop::from);
  copy_planes(simd, from, to, {std::min(first, end - 2), end});
}

}  // namespace strop::cpu
