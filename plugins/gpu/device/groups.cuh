// Cuts the groups of a grouped GEMM into tiles of rows, from ends that lie in the device's memory.
#pragma once

#include "fragment.cuh"
#include "gpu/device/bits.cuh"
#include "gpu/device/groups.hpp"
#include "strop/plugin/groups.hpp"
#include "strop/plugin/positions.hpp"

namespace strop::gpu {

struct Group {
  int index;
  int start, stop;  ///< Of its rows.
  int first_tile, end_tile;
};

/// Calls `visit` with a group in each lane, until it gives true. The rows after the last end count as one more group,
/// and any beyond that are empty. The whole warp calls it.
template <int tile_rows, class Visit>
__forceinline__ void scan_groups(const Groups& groups, int rows, Visit visit) {
  const auto scan = [](int own, auto combine) {
#pragma unroll
    for (int apart = 1; apart < warp_size; apart *= 2) {
      const int earlier = isa::shuffle(own, larger(lane() - apart, 0));
      if (lane() >= apart) own = combine(own, earlier);
    }
    return own;
  };
  const auto end_of = [&](int index) { return index < groups.count ? groups.ends[index * groups.stride] : rows; };
  int start = 0, tiles = 0, end = end_of(lane());
#pragma unroll 1
  for (int first = 0; first <= groups.count; first += warp_size) {
    Group own{first + lane()};
    own.stop = scan(plugin::stop_of_group(start, end, rows), larger<int>);
    end = end_of(own.index + warp_size);
    own.start = isa::shuffle(own.stop, larger(lane() - 1, 0));
    if (lane() == 0) own.start = start;
    const int count = ceil_div(own.stop - own.start, tile_rows);
    own.end_tile = tiles + scan(count, [](int one, int other) { return one + other; });
    own.first_tile = own.end_tile - count;
    if (visit(own)) return;
    start = isa::shuffle(own.stop, warp_size - 1), tiles = isa::shuffle(own.end_tile, warp_size - 1);
  }
}

/// The row of A behind a row of the output. Negative if its index is out of range.
template <DType type>
__forceinline__ int source_row(const Groups& groups, int row) {
  return static_cast<int>(
      larger(plugin::position_of(load_index<type>(groups.rows, row * groups.rows_stride), groups.source_rows), -1LL));
}

}  // namespace strop::gpu
