// Packs each slice's weights as a streaming convolution holds them in shared memory.
#pragma once

#include "gpu/device/tile.cuh"

namespace strop::gpu {

/// The filters of one block.
struct Slice {
  int index, group;
  int first;  ///< Within the group.

  __forceinline__ explicit Slice(const StreamParams& p) : index(p.slices.divide(blockIdx.x).remainder) {
    const auto [outer, within] = p.group_slices.divide(index);
    group = outer, first = within * spec.filters;
  }

  __forceinline__ char* packed(const StreamParams& p) const { return p.packed + i64{index} * spec.slice_bytes(); }
};

/// The whole warp calls it.
__forceinline__ bool are_finite(const char* weights) {
  static_assert(StreamSpec::flag_bytes == warp_size * sizeof(u64));
  return isa::count_lanes(reinterpret_cast<const u64*>(weights + spec.slice_bytes())[lane() - warp_size] != 0) == 0;
}

extern "C" __global__ void __launch_bounds__(StreamSpec::packing_threads) pack(StreamParams const __grid_constant__ p) {
  constexpr u32 exponent = spec.input == f16 ? 0x7c00 : 0x7f80;
  constexpr int vectors = spec.row_bytes() / 16;
  constexpr StreamSpec known = spec;
  const Slice slice(p);
  const int thread = p.slices.divide(blockIdx.x).quotient * StreamSpec::packing_threads + threadIdx.x;
  constexpr int weight_bytes = spec.slice_bytes() - StreamSpec::flag_bytes;
  bool finite = true;
  isa::await_earlier_grids();
#pragma unroll 1
  for (int at = thread; at < weight_bytes / 16; at += StreamSpec::packing_blocks * StreamSpec::packing_threads) {
    const int row = at / vectors;
    const int column = row % spec.columns();
    const int slot = row / spec.columns() % spec.slots();
    const int panel = row / spec.columns() / spec.slots();
    const int plane = panel / (spec.channel_parts * spec.panels);
    const int channel = panel % (spec.channel_parts * spec.panels) * spec.panel_channels + at % vectors * 8;

    const int own = column / Fragment::columns * Fragment::own_columns + column % Fragment::own_columns;
    const int filter =
        slice.first + known.filter(column % Fragment::columns / Fragment::own_columns, own % spec.own_filters());
    const int place = own / spec.own_filters();
    const int tap = known.tap_in(slot);
    Vector<u16, 8> values{};
    if (place < spec.stacked && tap < spec.taps() && filter < p.channel.output && channel < p.channel.input) {
      const u16* from = static_cast<const u16*>(p.w) + slice.group * p.w_group + filter * p.w_filter +
                        (plane + spec.stacked - 1 - place) * p.walk.w + tap / spec.across.count * p.down.w +
                        tap % spec.across.count * p.across.w;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        values.at[i] = from[(channel + i) * p.channel.w];
        finite &= (values.at[i] & exponent) != exponent;
      }
    }
    *reinterpret_cast<Vector<u16, 8>*>(slice.packed(p) + swizzled(spec.row_bytes(), row, at % vectors * 16)) = values;
  }
  const bool flag = isa::count_lanes(!finite) != 0;
  if (lane() == 0) slice.packed(p)[weight_bytes + thread / warp_size] = flag;
}

/// Follows `pack` for constant weights. No later kernel starts before they are whole, so one may read them at once.
extern "C" __global__ void settle(StreamParams const __grid_constant__ /*p*/) { isa::await_earlier_grids(); }

}  // namespace strop::gpu
