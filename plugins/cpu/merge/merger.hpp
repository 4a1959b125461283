// One thread's part of a merge. A stretch that comes from one input is copied. Any other is cut into streams, which
// advance together without a branch until one runs short of an input; what remains of each is treated the same way.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>

#include "cpu/merge/vector.hpp"
#include "strop/plugin/merge.hpp"

namespace strop::cpu {

/// `second` if `take_second`, by arithmetic, since a compiler may turn `?:` into a branch that cannot be predicted.
template <class Word>
Word blend(bool take_second, Word first, Word second) {
  if constexpr (std::is_same_v<Word, plugin::Bits128>) {
    return {blend(take_second, first.low, second.low), blend(take_second, first.high, second.high)};
  } else {
    return static_cast<Word>(first ^ ((first ^ second) & (Word{0} - static_cast<Word>(take_second))));
  }
}

/// The keys or the values of one run. All but `move_strided` need them packed.
template <int bytes>
struct MergeColumn {
  using Element = plugin::Bits<bytes>;

  const Element* first;
  const Element* second;
  Element* out;
  std::int64_t first_stride;
  std::int64_t second_stride;
  std::int64_t out_stride;

  MergeColumn(const plugin::Merge::Column* column, const plugin::Arguments& arguments)
      : first(static_cast<const Element*>(column->first.address(arguments))),
        second(static_cast<const Element*>(column->second.address(arguments))),
        out(static_cast<Element*>(column->out.address(arguments))),
        first_stride(column->first.strides[0]),
        second_stride(column->second.strides[0]),
        out_stride(column->out.strides[0]) {}

  VectorColumn untyped() const { return {first, second, out}; }

  /// Reads both inputs.
  void move(Cut at, bool take_second) const { out[at.out()] = blend(take_second, first[at.first], second[at.second]); }

  void move_strided(Cut at, bool take_second) const {
    out[at.out() * out_stride] = take_second ? second[at.second * second_stride] : first[at.first * first_stride];
  }

  void copy(Cut at, bool take_second, std::int64_t count) const {
    std::memcpy(out + at.out(), take_second ? second + at.second : first + at.first, count * bytes);
  }
};

/// The values of a merge that has none.
template <>
struct MergeColumn<0> {
  MergeColumn(const plugin::Merge::Column* /*column*/, const plugin::Arguments& /*arguments*/) {}

  static VectorColumn untyped() { return {}; }
  void move(Cut /*at*/, bool /*take_second*/) const {}
  void move_strided(Cut /*at*/, bool /*take_second*/) const {}
  void copy(Cut /*at*/, bool /*take_second*/, std::int64_t /*count*/) const {}
};

/// The keys, and what can be known from them alone.
template <class Order>
struct MergePath {
  MergeColumn<sizeof(typename Order::Key)> keys;
  Order rank;

  /// Whether the second input's key goes before the first's.
  bool second_wins(Cut at) const {
    return rank(keys.second[at.second * keys.second_stride]) < rank(keys.first[at.first * keys.first_stride]);
  }

  /// The same for packed keys.
  bool second_wins_packed(Cut at) const { return rank(keys.second[at.second]) < rank(keys.first[at.first]); }

  /// Where the path through `within` crosses the diagonal of `out` outputs.
  [[gnu::noinline]] Cut cut(const Stretch& within, std::int64_t out) const {
    std::int64_t low = std::max(within.at.first, out - within.end.second);
    std::int64_t high = std::min(within.end.first, out - within.at.second);
    while (low < high) {
      const std::int64_t middle = low + (high - low) / 2;
      const bool beyond = second_wins({middle, out - 1 - middle});
      low = blend(beyond, middle + 1, low);
      high = blend(beyond, high, middle);
    }
    return {low, out - low};
  }
};

template <class Order, int value_bytes>
class Merger {
 public:
  Merger(const plugin::Merge& problem, const plugin::Arguments& arguments, VectorMerge vector)
      : path_{{&problem.keys, arguments}, Order(problem.key(), problem.descending)},
        values_(problem.values ? &*problem.values : nullptr, arguments),
        whole_{{0, 0}, {problem.size1(), problem.size2()}},
        packed_(problem.is_packed()),
        vector_(vector) {}

  /// Writes the outputs from `begin` up to `end`.
  void operator()(std::int64_t begin, std::int64_t end) const {
    const Cut start = path_.cut(whole_, begin);
    merge({start, path_.cut({start, whole_.end}, end)});
  }

 private:
  /// The steps between two looks at the streams' ends.
  static constexpr int round = 16;
  /// A shorter stretch is not worth its searches.
  static constexpr int shortest_split = 128;

  [[gnu::noinline]] void merge(Stretch stretch) const {  // NOLINT(misc-no-recursion): each level is a quarter the size.
    const std::int64_t size = stretch.size();
    if (!packed_ || size < shortest_split) return walk(stretch);
    if (!stretch.has_of_each(1)) return copy(stretch.at, stretch.at.first == stretch.end.first, size);
    Streams parts;
    for (int index = 0; index < streams; ++index) {
      parts[index] = {stretch.at, path_.cut(stretch, stretch.at.out() + stretch.size() / (streams - index))};
      stretch.at = parts[index].end;
    }
    advance(parts);
    for (const Stretch& rest : parts) merge(rest);
  }

  void advance(Streams& parts) const {
    if constexpr (sizeof(typename Order::Key) == 4 || sizeof(typename Order::Key) == 8) {
      const VectorOperands operands{path_.keys.untyped(), values_.untyped(), value_bytes, path_.rank.flip,
                                    path_.rank.infinity};
      if (vector_.advance != nullptr) return vector_.advance(operands, parts);
    }
    const Merger local = *this;  // No store can change a copy, so its pointers stay in registers.
    while (std::ranges::all_of(parts, [&](Stretch& part) { return local.skip_runs(part); })) {
      std::array<Cut, streams> cuts{parts[0].at, parts[1].at, parts[2].at, parts[3].at};
      for (int steps = 0; steps < round; ++steps) {
#pragma GCC unroll 4
        for (Cut& at : cuts) local.step(at);
      }
#pragma GCC unroll 4
      for (int index = 0; index < streams; ++index) parts[index].at = cuts[index];
    }
  }

  [[gnu::always_inline]] void step(Cut& at) const {
    const bool take_second = path_.second_wins_packed(at);
    path_.keys.move(at, take_second);
    values_.move(at, take_second);
    at = moved(at, take_second, 1);
  }

  /// Copies whole rounds that come from one input, and says whether there is room for another round.
  bool skip_runs(Stretch& part) const {
    for (Cut& at = part.at; part.has_of_each(round);) {
      const bool take_second = path_.second_wins_packed({at.first, at.second + round - 1});
      if (!take_second && path_.second_wins_packed({at.first + round - 1, at.second})) return true;
      copy(at, take_second, round);
      at = moved(at, take_second, round);
    }
    return false;
  }

  void copy(Cut at, bool take_second, std::int64_t count) const {
    path_.keys.copy(at, take_second, count);
    values_.copy(at, take_second, count);
  }

  /// For any strides, and up to the stretch's very end.
  void walk(const Stretch& stretch) const {
    for (Cut at = stretch.at; at.out() < stretch.end.out();) {
      const bool take_second =
          at.second < stretch.end.second && (at.first == stretch.end.first || path_.second_wins(at));
      path_.keys.move_strided(at, take_second);
      values_.move_strided(at, take_second);
      at = moved(at, take_second, 1);
    }
  }

  static Cut moved(Cut at, bool take_second, std::int64_t count) {
    const std::int64_t of_second = static_cast<std::int64_t>(take_second) * count;
    return {at.first + count - of_second, at.second + of_second};
  }

  MergePath<Order> path_;
  MergeColumn<value_bytes> values_;
  Stretch whole_;
  bool packed_;
  VectorMerge vector_;
};

}  // namespace strop::cpu
