// A warp's sums, seen by row and column.
#pragma once

#include "fragment.cuh"
#include "gpu/device/element.cuh"

namespace strop::gpu {

struct Add {
  __forceinline__ float operator()(float first, float second) const { return first + second; }
};

/// Combines the lanes whose numbers differ only in the bits from `nearest` up to, but without, `end`. All of them get
/// the same result, on every run. The whole warp calls it.
template <int end = warp_size, int nearest = 1, class Combine = Add>
__forceinline__ float reduce_lanes(float value, Combine combine = {}) {
#pragma unroll
  for (int apart = nearest; apart < end; apart *= 2) value = combine(value, isa::shuffle(value, lane() ^ apart));
  return value;
}

/// A lane holds `sums(i, j)`, which stands at `row(i)` and `column(j)`. Indices must be known at compile time.
template <int rows, int columns>
struct Sums {
  static constexpr int down = rows / Fragment::rows;
  static constexpr int across = columns / Fragment::columns;
  static constexpr int own_rows = down * Fragment::own_rows;
  static constexpr int own_columns = across * Fragment::own_columns;

  Fragment fragments[down][across];

  static __forceinline__ int row(int i) {
    return i / Fragment::own_rows * Fragment::rows + Fragment::row(i % Fragment::own_rows);
  }

  static __forceinline__ int column(int j) {
    return j / Fragment::own_columns * Fragment::columns + Fragment::column(j % Fragment::own_columns);
  }

  /// From `column(0)` to `column(j)`, in any lane.
  static constexpr int column_step(int j) {
    return j / Fragment::own_columns * Fragment::columns + j % Fragment::own_columns;
  }

  /// A kernel that puts column `dealt(line)` of B in each line of its fragments leaves every lane with neighbouring
  /// columns: `sums(i, j)` is then that of column `first_dealt() + j`.
  static constexpr int dealt(int line) {
    const int holder = line % Fragment::columns / Fragment::own_columns;
    return (holder * across + line / Fragment::columns) * Fragment::own_columns + line % Fragment::own_columns;
  }

  static __forceinline__ int first_dealt() { return Fragment::lane_in_row() * own_columns; }

  __forceinline__ float& operator()(int i, int j) {
    return fragments[i / Fragment::own_rows][j / Fragment::own_columns](i % Fragment::own_rows,
                                                                        j % Fragment::own_columns);
  }

  __forceinline__ float operator()(int i, int j) const { return const_cast<Sums&>(*this)(i, j); }

  /// Combines all the columns of `row(i)`. The whole warp calls it.
  template <class Combine = Add>
  __forceinline__ float reduce_row(int i, Combine combine = {}) const {
    float own = (*this)(i, 0);
#pragma unroll
    for (int j = 1; j < own_columns; ++j) own = combine(own, (*this)(i, j));
    return reduce_lanes<Fragment::lanes_in_row>(own, combine);
  }
};

/// One value for each of a tile's columns, spread over a warp's lanes so that it takes few registers.
template <DType type, int columns>
class ColumnValues {
  static_assert(Fragment::own_columns == 2);
  static constexpr int span = 2 * warp_size;
  static constexpr int spans = ceil_div(columns, span);

 public:
  /// `value_of(column)` may be asked for columns beyond the tile's.
  template <class ValueOf>
  __forceinline__ void fill(ValueOf value_of) {
#pragma unroll
    for (int i = 0; i < 2 * spans; ++i) held_[i / 2][i % 2] = value_of(i / 2 * span + lane() * 2 + i % 2);
  }

  /// For the lane's columns of this fragment along the tile. The whole warp calls it.
  __forceinline__ Vector<float, 2> of(int fragment) const {
    constexpr int per_span = span / Fragment::columns;
    Storage<type> first = held_[0][0];
    Storage<type> second = held_[0][1];
#pragma unroll
    for (int i = 1; i < spans; ++i) {
      if (fragment / per_span == i) first = held_[i][0], second = held_[i][1];
    }
    const int holder = fragment % per_span * Fragment::lanes_in_row + Fragment::lane_in_row();
    if constexpr (type == f32) {
      return {isa::shuffle(first, holder), isa::shuffle(second, holder)};
    } else {
      const u32 word = isa::shuffle(u32{first} | u32{second} << 16, holder);
      return {unpack<type>(word, 0), unpack<type>(word, 1)};
    }
  }

 private:
  Storage<type> held_[spans][2];
};

}  // namespace strop::gpu
