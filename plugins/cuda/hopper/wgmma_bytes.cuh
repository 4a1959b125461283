// `wgmma` on 8-bit operands, both of which lie in shared memory with the depth along their rows.
#pragma once

#include "cuda/hopper/wgmma.cuh"

namespace strop::gpu::wgmma {

#define STROP_BYTES(n, A, B, KEEP, first, second, types, tail)     \
  if constexpr (a_type == DType::first && b_type == DType::second) \
    STROP_INSTRUCTION(n, "k32." types, A, B, KEEP, tail, "l"(a));

#define STROP_FP8(n, B, KEEP, TB, A, ...)                             \
  if constexpr (columns == n) {                                       \
    STROP_BYTES(n, A, B, KEEP, e4m3, e4m3, "f32.e4m3.e4m3", ", 1, 1") \
    STROP_BYTES(n, A, B, KEEP, e4m3, e5m2, "f32.e4m3.e5m2", ", 1, 1") \
    STROP_BYTES(n, A, B, KEEP, e5m2, e4m3, "f32.e5m2.e4m3", ", 1, 1") \
    STROP_BYTES(n, A, B, KEEP, e5m2, e5m2, "f32.e5m2.e5m2", ", 1, 1") \
  }

#define STROP_INTEGERS(n, B, KEEP, TB, A, ...)          \
  if constexpr (columns == n) {                         \
    STROP_BYTES(n, A, B, KEEP, i8, i8, "s32.s8.s8", "") \
    STROP_BYTES(n, A, B, KEEP, u8, i8, "s32.u8.s8", "") \
  }

/// As `multiply`. Within one instruction and from one to the next, the sums have only about 14 significant bits.
template <DType a_type, DType b_type, int columns>
  requires(is_fp8(a_type) && is_fp8(b_type))
__forceinline__ void multiply_bytes(Sums<16, columns>& sums, u64 a, u64 b, bool keep) {
  constexpr bool b_across = false;
  auto& d = sums.fragments[0];
  STROP_EVEN_WIDTHS(STROP_FP8)
}

#undef STROP_FOUR
#define STROP_WORD(j, i) "+r"(reinterpret_cast<int&>(d[j].at[i]))
#define STROP_FOUR(j) STROP_WORD(j, 0), STROP_WORD(j, 1), STROP_WORD(j, 2), STROP_WORD(j, 3)

/// The sums then hold the bits of integers, which wrap around.
template <DType a_type, DType b_type, int columns>
  requires(!is_real(a_type) && b_type == DType::i8)
__forceinline__ void multiply_bytes(Sums<16, columns>& sums, u64 a, u64 b, bool keep) {
  constexpr bool b_across = false;
  auto& d = sums.fragments[0];
  STROP_EVEN_WIDTHS(STROP_INTEGERS)
}

}  // namespace strop::gpu::wgmma
