// Which lane holds what, in the sums of AMD's matrix instructions.
//
// They leave a lane with one column of some rows. So the kernels swap the factors, and a lane gets neighbouring columns
// of one row: it can store them at once, and a softmax needs few shuffles.
#pragma once

#include "instructions.cuh"

namespace strop::gpu {

__forceinline__ int lane() { return threadIdx.x % warp_size; }

/// A wave's sums of one instruction. Its members are those of NVIDIA's.
struct Fragment {
  static constexpr int lanes = wave_size;
  static constexpr int rows = 16, columns = 16;
  static constexpr int lanes_in_row = lanes / rows, lane_step = rows;
  static constexpr int own_rows = 1, own_columns = columns / lanes_in_row;

  float at[own_columns];

  static __forceinline__ int row(int /*i*/) { return lane_in_wave() % rows; }
  static __forceinline__ int column(int j) { return lane_in_row() * own_columns + j; }
  static __forceinline__ int lane_in_row() { return lane_in_wave() / rows; }

  __forceinline__ float& operator()(int /*i*/, int j) { return at[j]; }

  __forceinline__ float probe(int /*i*/) const {
    float total = 0;
    for (const float sum : at) total += sum;
    return total;
  }

  static __forceinline__ bool any(bool condition) { return isa::ballot(condition) != 0; }
};

/// Four neighbouring 16-bit columns of a row, which a lane has already.
struct Quartet {
  u32 low, high;

  __forceinline__ Quartet(u32 first, u32 second) : low(first), high(second) {}

  static __forceinline__ int column() { return Fragment::column(0); }
};

}  // namespace strop::gpu
