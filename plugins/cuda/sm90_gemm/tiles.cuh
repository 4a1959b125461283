// The order of the Hopper kernel's tiles.
#pragma once

#include "cuda/sm90_gemm/pipeline.cuh"

namespace strop::cuda {

/// The host arranges the tiles, but for a grouped GEMM. There each block lists, in its shared memory, the first row
/// and the first tile of rows of each group.
class Tiles {
  struct Entry {
    int row, tile;
  };
  static_assert(sizeof(Entry) == Sm90Spec::group_bytes);

 public:
  __forceinline__ explicit Tiles(const Sm90Params& p) : p_(p) {
    if constexpr (spec.grouped) entries_ = reinterpret_cast<Entry*>(isa::shared_memory() + scaled(p).listing);
  }

  /// One warp calls it, before the block's barrier.
  __forceinline__ void list() const {
    scan_groups<spec.tile_m>(groups(), p_.m, [this](const Group& own) {
      if (own.index <= groups().count) entries_[own.index] = {own.start, own.first_tile};
      return false;
    });
  }

  __forceinline__ int count() const {
    return spec.grouped ? entries_[groups().count].tile * scaled(p_).across.value : p_.schedule.work_count;
  }

  __forceinline__ Tile operator[](int work) const {
    if constexpr (!spec.grouped)
      return {p_.schedule.tile<spec.tile_m, spec.tile_n - spec.spared>(work, isa::rank_in_cluster())};
    constexpr int band = 16;
    const Divisor& across = scaled(p_).across;
    const int line = across.divide(work).quotient;
    int group = 0;
#pragma unroll 1
    for (int step = 1 << (31 - __clz(groups().count)); step > 0; step /= 2) {
      if (group + step < groups().count && entries_[group + step].tile <= line) group += step;
    }
    const Entry first = entries_[group], next = entries_[group + 1];
    const int top = first.tile + (line - first.tile) / band * band;
    const u32 height = smaller(band, next.tile - top), within = work - top * across.value;
    const int down = top - first.tile + within % height;
    const int column = within / height * p_.schedule.cluster_n + p_.schedule.across_cluster(isa::rank_in_cluster());
    return {{first.row + down * spec.tile_m, column * spec.tile_n, group, 0}, next.row};
  }

  /// The consumers of all blocks write the zeros after the last group.
  __forceinline__ void clear_rest() const {
    constexpr int size = size_of(spec.epilogue.out), warps = 4 * spec.consumers;
    const int bytes = (spec.epilogue.gated ? p_.n / 2 : p_.n) * size;
    for (int row = entries_[groups().count].row + blockIdx.x * warps + threadIdx.x / warp_size; row < p_.m;
         row += gridDim.x * warps) {
      char* const start = static_cast<char*>(p_.epilogue.out) + row * p_.out_strides.row * size;
      for (int byte = lane() * 16; byte < bytes; byte += warp_size * 16) isa::store_global(start + byte, {});
    }
  }

 private:
  __forceinline__ const Groups& groups() const { return scaled(p_).groups; }

  const Sm90Params& p_;
  Entry* entries_;
};

}  // namespace strop::cuda
