#pragma once

#include "gpu/device/tile.cuh"

namespace strop::gpu {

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
