// The operands of MFMA and WMMA, and the instructions themselves. Which depth an element stands for matters to no sum,
// so long as both factors agree: each lane takes neighbours.
#pragma once

#include "gpu/device/tile.cuh"

namespace strop::gpu {

using hip::Generation;

/// The lines of A are its rows, and those of B its columns.
enum class Side { a, b };

/// 16 lines of 16-bit values, across a wave.
struct Factor {
  static constexpr int depth = hip::depth_of(generation);
  /// On RDNA 3 both halves of a wave hold the whole factor.
  static constexpr bool repeats = generation == Generation::rdna3;
  static constexpr int vectors = repeats ? 2 : 1;

  Vector<u32, 4 * vectors> words;

  /// From `first_depth` on, of a tile whose swizzled lines run along the depth.
  template <Side side, int row_bytes>
  static __forceinline__ Factor read(const char* lines, int first_depth) {
    // RDNA 3 deals its results to a wave's halves in turn. In this order each half gets neighbours.
    const int place = Fragment::row(0), line = repeats && side == Side::b ? place % 2 * 8 + place / 2 : place;
    Vector<u32, 4> parts[vectors];
#pragma unroll
    for (int i = 0; i < vectors; ++i) {
      const int byte = 2 * first_depth + 16 * (repeats ? i : Fragment::lane_in_row());
      parts[i] = *reinterpret_cast<const Vector<u32, 4>*>(lines + swizzled(row_bytes, line, byte));
    }
    return __builtin_bit_cast(Factor, parts);
  }

  /// Rounds `depth` columns of sums to 16 bits, as the A of another product. The whole wave calls it.
  template <DType type>
  static __forceinline__ Factor of_sums(const Fragment* sums) {
    Factor factor;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float* pair = &sums[2 * i / Fragment::own_columns].at[2 * i % Fragment::own_columns];
      const u32 own = factor.words.at[i] = isa::pack<type>(pair[0], pair[1]);
      if constexpr (repeats) {
        const u32 other = isa::shuffle(own, lane() ^ Fragment::lane_step);
        const bool first = Fragment::lane_in_row() == 0;
        factor.words.at[i] = first ? own : other, factor.words.at[i + 4 * repeats] = first ? other : own;
      }
    }
    return factor;
  }

  /// The depth at which `of_sums` leaves a column. Runs of four stay together.
  static constexpr int depth_of_column(int column) {
    return depth == 32 ? (column & ~28) | (column & 12) * 2 | (column & 16) / 4 : column;
  }
};

template <class Element, int count>
using Registers [[gnu::vector_size(sizeof(Element) * count)]] = Element;

/// `sums += a * b`.
template <DType type, Generation target = generation>
__forceinline__ void multiply_add(Fragment& sums, const Factor& a, const Factor& b) {
  using Element =
      typename Choose<type == f16, _Float16, typename Choose<target == Generation::cdna4, __bf16, short>::Type>::Type;
  constexpr int own_depth = 8 * Factor::vectors, taken = target <= Generation::cdna3 ? 4 : own_depth;
  struct Parts {
    Registers<Element, taken> at[own_depth / taken];
  };
  const auto first = __builtin_bit_cast(Parts, b), second = __builtin_bit_cast(Parts, a);
  auto d = __builtin_bit_cast(Registers<float, Fragment::own_columns>, sums);
#pragma unroll
  for (int part = 0; part < own_depth / taken; ++part) {
    const auto x = first.at[part], y = second.at[part];
    if constexpr (target == Generation::cdna2 && type == f16) {
      // Its own instruction for f16 takes all below 6e-5 for zero, which would wipe out small gradients.
#pragma unroll
      for (int i = 0; i < taken; ++i) d = __builtin_amdgcn_mfma_f32_16x16x4f32(x[i], y[i], d, 0, 0, 0);
    } else if constexpr (target <= Generation::cdna3) {
      if constexpr (type == f16) d = __builtin_amdgcn_mfma_f32_16x16x16f16(x, y, d, 0, 0, 0);
      if constexpr (type == bf16) d = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(x, y, d, 0, 0, 0);
    } else if constexpr (target == Generation::cdna4) {
      if constexpr (type == f16) d = __builtin_amdgcn_mfma_f32_16x16x32_f16(x, y, d, 0, 0, 0);
      if constexpr (type == bf16) d = __builtin_amdgcn_mfma_f32_16x16x32_bf16(x, y, d, 0, 0, 0);
    } else if constexpr (target == Generation::rdna3) {
      if constexpr (type == f16) d = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(x, y, d);
      if constexpr (type == bf16) d = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(x, y, d);
    } else {
      if constexpr (type == f16) d = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(x, y, d);
      if constexpr (type == bf16) d = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(x, y, d);
    }
  }
  sums = __builtin_bit_cast(Fragment, d);
}

/// The same for a whole tile, and one factor's depth. `a_of(i)` gives the A of each 16 rows.
template <DType type, int b_row_bytes, int rows, int columns, class AOf>
__forceinline__ void multiply_add(Sums<rows, columns>& sums, AOf a_of, const char* b_lines, int first_depth) {
  Factor a[rows / Fragment::rows];
#pragma unroll
  for (int i = 0; i < sums.down; ++i) a[i] = a_of(i);
#pragma unroll
  for (int j = 0; j < sums.across; ++j) {
    const auto b = Factor::read<Side::b, b_row_bytes>(b_lines + j * Fragment::columns * b_row_bytes, first_depth);
#pragma unroll
    for (int i = 0; i < sums.down; ++i) multiply_add<type>(sums.fragments[i][j], a[i], b);
  }
}

}  // namespace strop::gpu
