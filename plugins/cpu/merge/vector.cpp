// Of a vector from each input, one reversed, the lanewise minima are the next outputs, and the count of lanes that the
// first input wins says how far each input moves. The minima rise and then fall, so a bitonic network sorts them, off
// the path on which the next step waits. Equal integers cannot be told apart, so stability takes no care.
//
// Highway includes this file again for each instruction set.
#include "cpu/merge/vector.hpp"

#include <hwy/detect_compiler_arch.h>

#include <algorithm>
#include <bit>
#include <limits>
#if HWY_ARCH_X86
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_EMU128 | HWY_SCALAR))
#else
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/merge/vector.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace strop::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Sorts lanes that rise and then fall, by exchanges at half the vector's length, a quarter, and so on.
template <int distance, class Tag>
HWY_INLINE hn::Vec<Tag> sort_bitonic(Tag tag, hn::Vec<Tag> keys) {
  if constexpr (distance == 0) {
    return keys;
  } else {
    const auto lane = hn::Iota(tag, 0);
    const auto bit = hn::Set(tag, distance);
    const auto partners = hn::TableLookupLanes(keys, hn::IndicesFromVec(tag, hn::Xor(lane, bit)));
    return sort_bitonic<distance / 2>(
        tag, hn::IfThenElse(hn::TestBit(lane, bit), hn::Max(keys, partners), hn::Min(keys, partners)));
  }
}

template <class Key>
void advance_by_vectors(const void* first, const void* second, void* out, std::uint64_t flip, Streams& stretches) {
  const hn::ScalableTag<Key> tag;
  constexpr int lanes = hn::MaxLanes(tag);
  // Vectors compare signed integers, and ranks are unsigned.
  const auto to_rank = hn::Set(tag, static_cast<Key>(flip) ^ std::numeric_limits<Key>::min());
  Streams local = stretches;
  for (;;) {
    std::int64_t room = std::numeric_limits<std::int64_t>::max();
    for (const auto& [at, end] : local) room = std::min({room, end.first - at.first, end.second - at.second});
    if (room < lanes) break;
    for (; room >= lanes; room -= lanes) {
#pragma GCC unroll 4
      for (auto& [at, end] : local) {
        const auto rising = hn::Xor(hn::LoadU(tag, static_cast<const Key*>(first) + at.first), to_rank);
        const auto falling =
            hn::Reverse(tag, hn::Xor(hn::LoadU(tag, static_cast<const Key*>(second) + at.second), to_rank));
        hn::StoreU(hn::Xor(sort_bitonic<lanes / 2>(tag, hn::Min(rising, falling)), to_rank), tag,
                   static_cast<Key*>(out) + at.out());
        const auto from_second = static_cast<std::int64_t>(hn::CountTrue(tag, hn::Lt(falling, rising)));
        at = {at.first + lanes - from_second, at.second + from_second};
      }
    }
  }
  stretches = local;
}

template <class Key>
VectorMerge loop_for() {
  constexpr int lanes = hn::MaxLanes(hn::ScalableTag<Key>());
  if constexpr (lanes >= 4 && HWY_TARGET != HWY_EMU128) return {lanes, advance_by_vectors<Key>};
  return {};
}

}  // namespace

VectorMerge merge_loop(int key_bytes) {
  return key_bytes == 4 ? loop_for<std::int32_t>() : key_bytes == 8 ? loop_for<std::int64_t>() : VectorMerge{};
}

}  // namespace strop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strop::cpu {

VectorMerge vector_merge(std::string_view instruction_set, int key_bytes) {
  using Offer = std::pair<std::string_view, VectorMerge (*)(int)>;
  for (const auto& [name, offer] : {Offer{"avx512", HWY_CHOOSE_AVX3(merge_loop)},
                                    {"avx2", HWY_CHOOSE_AVX2(merge_loop)},
                                    {"sse4", HWY_CHOOSE_SSE4(merge_loop)},
                                    {"neon", HWY_CHOOSE_NEON(merge_loop)}}) {
    if (name == instruction_set && offer != nullptr) return offer(key_bytes);
  }
  return {};
}

}  // namespace strop::cpu
#endif
