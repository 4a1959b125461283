// The sums of a warp, or of the `Fragment::lanes` that stand for one, seen by row and column.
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

/// The same for the lanes that share a row of sums.
template <class Combine = Add>
__forceinline__ float reduce_row_lanes(float value, Combine combine = {}) {
  return reduce_lanes<Fragment::lanes_in_row * Fragment::lane_step, Fragment::lane_step>(value, combine);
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
    return reduce_row_lanes(own, combine);
  }
};

}  // namespace strop::gpu
