// Of a vector from each input, one reversed, the lanewise minima are the next outputs, and the count of lanes that the
// first input wins says how far each input moves. The minima rise and then fall, so a bitonic network sorts them, off
// the path on which the next step waits. Equal integers cannot be told apart, so they are sorted bare. Other keys
// are sorted together with their places, which break ties and then fetch the keys' own bits and their values.
//
// Highway includes this file again for each instruction set.
#include "cpu/merge/vector.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "cpu/simd/targets.hpp"
#include "strop/plugin/order.hpp"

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

template <class Key>
using Tag = hn::ScalableTag<Key>;
template <class Key>
using Vector = hn::Vec<Tag<Key>>;
template <class Key>
constexpr int lanes = hn::MaxLanes(Tag<Key>());

template <class Key>
HWY_INLINE Vector<Key> load(const void* array, std::int64_t index) {
  return hn::LoadU(Tag<Key>(), static_cast<const Key*>(array) + index);
}

/// `KeyOrder`'s ranks as signed integers, which is what vectors compare. For integers it is its own inverse.
template <class Key, bool floating>
HWY_INLINE Vector<Key> ranked(Vector<Key> keys, const VectorOperands& operands) {
  const Tag<Key> tag;
  const auto flip = static_cast<Key>(operands.flip);
  if constexpr (floating) {
    const auto largest = hn::Set(tag, std::numeric_limits<Key>::max());
    const auto magnitude = hn::And(keys, largest);
    const auto number = hn::IfThenElse(hn::Lt(keys, hn::Zero(tag)), hn::Neg(magnitude), magnitude);
    const auto is_nan = hn::Gt(magnitude, hn::Set(tag, static_cast<Key>(operands.infinity)));
    return hn::Xor(hn::IfThenElse(is_nan, largest, number), hn::Set(tag, flip));
  } else {
    return hn::Xor(keys, hn::Set(tag, flip ^ std::numeric_limits<Key>::min()));
  }
}

/// Sorts lanes that rise and then fall, by exchanges at half the vector's length, a quarter, and so on.
template <class Key, bool with_places, int distance = lanes<Key> / 2>
HWY_INLINE void sort_bitonic(Vector<Key>& ranks, Vector<Key>& places) {
  const Tag<Key> tag;
  const auto lane = hn::Iota(tag, 0);
  const auto upper = hn::TestBit(lane, hn::Set(tag, distance));
  const auto partner = hn::IndicesFromVec(tag, hn::Xor(lane, hn::Set(tag, distance)));
  const auto other_ranks = hn::TableLookupLanes(ranks, partner);
  if constexpr (with_places) {
    const auto other_places = hn::TableLookupLanes(places, partner);
    const auto other_is_earlier =
        hn::Or(hn::Lt(other_ranks, ranks), hn::And(hn::Eq(other_ranks, ranks), hn::Lt(other_places, places)));
    places = hn::IfThenElse(hn::Xor(other_is_earlier, upper), other_places, places);
  }
  ranks = hn::IfThenElse(upper, hn::Max(ranks, other_ranks), hn::Min(ranks, other_ranks));
  if constexpr (distance > 1) sort_bitonic<Key, with_places, distance / 2>(ranks, places);
}

/// Writes a vector's worth of outputs. `places` count through the first input's next elements and then the second's.
template <class Key, int bytes>
HWY_INLINE void move_by_places(const VectorColumn& column, Cut at, Vector<Key> places) {
  const Tag<Key> tag;
  if constexpr (bytes == sizeof(Key)) {
    const auto lane = hn::IndicesFromVec(tag, hn::And(places, hn::Set(tag, lanes<Key> - 1)));
    const auto moved = hn::IfThenElse(hn::TestBit(places, hn::Set(tag, lanes<Key>)),
                                      hn::TableLookupLanes(load<Key>(column.second, at.second), lane),
                                      hn::TableLookupLanes(load<Key>(column.first, at.first), lane));
    hn::StoreU(moved, tag, static_cast<Key*>(column.out) + at.out());
  } else {
    using Element = plugin::Bits<bytes>;
    std::array<Key, lanes<Key>> indices;       // NOLINT(*-member-init): both are written whole.
    std::array<Element, 2 * lanes<Key>> both;  // NOLINT(*-member-init)
    hn::StoreU(places, tag, indices.data());
    std::memcpy(both.data(), static_cast<const Element*>(column.first) + at.first, sizeof both / 2);
    std::memcpy(&both[lanes<Key>], static_cast<const Element*>(column.second) + at.second, sizeof both / 2);
    Element* out = static_cast<Element*>(column.out) + at.out();
#pragma GCC unroll 2
    for (const Key index : indices) *out++ = both[index];
  }
}

template <class Key>
HWY_INLINE void move_values(const VectorOperands& operands, Cut at, Vector<Key> places) {
  switch (operands.value_bytes) {
    case 1: return move_by_places<Key, 1>(operands.values, at, places);
    case 2: return move_by_places<Key, 2>(operands.values, at, places);
    case 4: return move_by_places<Key, 4>(operands.values, at, places);
    case 8: return move_by_places<Key, 8>(operands.values, at, places);
    default: return;
  }
}

/// Writes a vector of outputs, and gives the cut after them.
template <class Key, VectorKind kind>
HWY_INLINE Cut step(const VectorOperands& operands, Cut at) {
  const Tag<Key> tag;
  constexpr bool floating = kind == VectorKind::reals;
  const auto rising = ranked<Key, floating>(load<Key>(operands.keys.first, at.first), operands);
  const auto falling = hn::Reverse(tag, ranked<Key, floating>(load<Key>(operands.keys.second, at.second), operands));
  const auto second_wins = hn::Lt(falling, rising);
  const auto from_second = static_cast<std::int64_t>(hn::CountTrue(tag, second_wins));

  const auto lane = hn::Iota(tag, 0);
  auto ranks = hn::Min(rising, falling);
  auto places = hn::IfThenElse(second_wins, hn::Sub(hn::Set(tag, 2 * lanes<Key> - 1), lane), lane);
  sort_bitonic<Key, kind != VectorKind::integers>(ranks, places);
  if constexpr (floating) {
    move_by_places<Key, sizeof(Key)>(operands.keys, at, places);
  } else {
    hn::StoreU(ranked<Key, false>(ranks, operands), tag, static_cast<Key*>(operands.keys.out) + at.out());
  }
  if constexpr (kind != VectorKind::integers) move_values<Key>(operands, at, places);
  return {at.first + lanes<Key> - from_second, at.second + from_second};
}

template <class Key, VectorKind kind>
void advance_by_vectors(const VectorOperands& given, Streams& stretches) {
  const VectorOperands operands = given;  // No store can change a copy, so it stays in registers.
  for (;;) {
    std::int64_t room = std::numeric_limits<std::int64_t>::max();
    for (const auto& [at, end] : stretches) room = std::min({room, end.first - at.first, end.second - at.second});
    if (room < lanes<Key>) return;
    for (; room >= lanes<Key>; room -= lanes<Key>) {
      for (Stretch& stretch : stretches) stretch.at = step<Key, kind>(operands, stretch.at);
    }
  }
}

template <class Key>
VectorMerge loop_for([[maybe_unused]] VectorKind kind) {
  if constexpr (lanes<Key> >= 4 && HWY_TARGET != HWY_EMU128) {
    switch (kind) {
      case VectorKind::integers: return {lanes<Key>, advance_by_vectors<Key, VectorKind::integers>};
      case VectorKind::integer_pairs: return {lanes<Key>, advance_by_vectors<Key, VectorKind::integer_pairs>};
      case VectorKind::reals: return {lanes<Key>, advance_by_vectors<Key, VectorKind::reals>};
    }
  }
  return {};
}

}  // namespace

VectorMerge merge_loop(int key_bytes, VectorKind kind) {
  return key_bytes == 4 ? loop_for<std::int32_t>(kind) : key_bytes == 8 ? loop_for<std::int64_t>(kind) : VectorMerge{};
}

}  // namespace strop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strop::cpu {

VectorMerge vector_merge(std::string_view instruction_set, int key_bytes, VectorKind kind) {
  return instruction_set == "portable" ? VectorMerge{} : STROP_FOR_SET(instruction_set, merge_loop)(key_bytes, kind);
}

}  // namespace strop::cpu
#endif
