// Which lane holds what, in the operands and the sums of NVIDIA's matrix instructions. No kernel works that out itself.
#pragma once

#include "instructions.cuh"

namespace strop::gpu {

__forceinline__ int lane() { return threadIdx.x % warp_size; }

/// A warp's sums of one instruction. A lane has some neighbouring columns in each of a few rows.
struct Fragment {
  static constexpr int lanes = warp_size;
  static constexpr int rows = 16, columns = 8;
  static constexpr int own_rows = 2, own_columns = 2;
  /// The lanes that share their rows, and how far apart they are.
  static constexpr int lanes_in_row = columns / own_columns, lane_step = 1;

  float at[own_rows * own_columns];

  static __forceinline__ int row(int i) { return i * 8 + lane() / 4; }
  static __forceinline__ int column(int j) { return lane_in_row() * own_columns + j; }
  static __forceinline__ int lane_in_row() { return lane() % lanes_in_row; }

  __forceinline__ float& operator()(int i, int j) { return at[i * own_columns + j]; }
  __forceinline__ float operator()(int i, int j) const { return at[i * own_columns + j]; }

  /// Between them, these two lie in each of the lane's rows and each of its columns.
  __forceinline__ float first() const { return at[0]; }
  __forceinline__ float last() const { return at[3]; }
  /// Over all `i`, these take in each of the lane's rows and each of its columns.
  __forceinline__ float probe(int i) const { return i == 0 ? first() : last(); }

  /// Whether it holds in any of the fragment's lanes, which all call this.
  static __forceinline__ bool any(bool condition) { return isa::count_lanes(condition) != 0; }
};

/// Two neighbouring fragments have shrunk to one: `first[i]` and `second[i]` are what the lane's pair of columns in
/// each has become, in its row `i`. The whole warp calls it.
__forceinline__ Fragment halved(const float (&first)[Fragment::own_rows], const float (&second)[Fragment::own_rows]) {
  const bool odd = lane() % 2 != 0;
  const bool late = Fragment::lane_in_row() >= 2;
  const int source = (lane() & ~3) + lane() % 2 * 2 + (late ? 1 : 0);
  Fragment result;
#pragma unroll
  for (int i = 0; i < Fragment::own_rows; ++i) {
    const float one = isa::shuffle(odd ? second[i] : first[i], source);
    const float other = isa::shuffle(odd ? first[i] : second[i], source ^ 1);
    result(i, 0) = late ? other : one, result(i, 1) = late ? one : other;
  }
  return result;
}

/// Four neighbouring 16-bit columns of a row, in one lane. The whole warp makes them, from each lane's pair of columns
/// in two neighbouring fragments.
struct Quartet {
  u32 low, high;

  __forceinline__ Quartet(u32 first, u32 second) {
    const bool odd = lane() % 2 != 0;
    const u32 other = isa::shuffle(odd ? first : second, lane() ^ 1);
    low = odd ? other : first, high = odd ? second : other;
  }

  /// The first of them.
  static __forceinline__ int column() { return lane() % 2 * Fragment::columns + (lane() & 2) * 2; }
};

/// The lines of A are its rows, and those of B its columns.
enum class Side { a, b };

/// The registers that are multiplied. Across a warp each holds a block of 8 lines by 16 bytes of depth.
struct Factor {
  /// A lane's line of a block, and its 32-bit word of that line.
  static __forceinline__ int line(int of_lane = lane()) { return of_lane / 4; }
  static __forceinline__ int word(int of_lane = lane()) { return of_lane % 4; }
  /// The depth of one half of that word, in 16-bit elements.
  static __forceinline__ int depth(int half, int of_lane = lane()) { return word(of_lane) * 2 + half; }
  static constexpr int lane_with(int line, int depth) { return line * 4 + depth / 2; }

  /// Four registers are 2 x 2 blocks. These give each one's place.
  static constexpr int line_block(Side side, int index) { return side == Side::a ? index % 2 : index / 2; }
  static constexpr int depth_block(Side side, int index) { return side == Side::a ? index / 2 : index % 2; }
};

/// `isa::load_matrices` moves those four blocks, and each lane points at 16 bytes of one. They run along the depth, or
/// else along the lines, and the instruction transposes them.
template <Side side, bool along_depth>
struct MatrixAddress {
  static __forceinline__ int line_block() { return side == Side::a ? lane() / 8 % 2 : lane() / 16; }
  static __forceinline__ int depth_block() { return side == Side::a ? lane() / 16 : lane() / 8 % 2; }

  static __forceinline__ int line() {
    if constexpr (side == Side::a) return along_depth ? lane() % 16 : lane() & 8;
    if constexpr (side == Side::b) return (lane() & 16) / 2 + (along_depth ? lane() % 8 : 0);
  }

  /// In 16-bit elements.
  static __forceinline__ int depth() {
    if constexpr (side == Side::a) return (lane() & 16) / 2 + (along_depth ? 0 : lane() % 8);
    if constexpr (side == Side::b) return along_depth ? lane() & 8 : lane() % 16;
  }
};

/// `sums += a * b`, at a depth of two blocks or of one. f32 stands for TF32.
template <DType type>
__forceinline__ void multiply_add(Fragment& sums, const u32 (&a)[4], u32 b0, u32 b1) {
  isa::mma<type>(sums.at, a, b0, b1);
}

template <DType type>
__forceinline__ void multiply_add(Fragment& sums, const u32 (&a)[2], u32 b) {
  isa::mma<type>(sums.at, a, b);
}

/// Rounds two neighbouring fragments to 16 bits, as the A of another product. With `rectify`, ReLU comes for free.
template <DType type, bool rectify = false>
__forceinline__ void to_factor(u32 (&a)[4], const Fragment* two) {
#pragma unroll
  for (int i = 0; i < 4; ++i) a[i] = isa::pack<type, rectify>(two[i / 2](i % 2, 0), two[i / 2](i % 2, 1));
}

}  // namespace strop::gpu
