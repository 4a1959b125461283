// The instructions that the portable kernels use, one function each. They hold all that is NVIDIA's own in those
// kernels; the tests replace this file to run them on the host.
#pragma once

#include "gpu/device/common.hpp"
#include "strop/plugin/fp8.hpp"

namespace strop::gpu::isa {

__forceinline__ u32 shared_address(const void* pointer) { return static_cast<u32>(__cvta_generic_to_shared(pointer)); }

/// Waits for the stream's earlier kernels, and lets the next one start its prologue. Nothing in global memory may be
/// read or written before this.
__forceinline__ void await_earlier_grids() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/// A kernel's only parameter, for functions that are not inlined.
template <class Params>
__forceinline__ const Params& in_place(const Params& only_parameter) {
  return only_parameter;
}

/// Prints the message and ends the device's context, as a failed assertion does.
__forceinline__ void fail(const char* message) { __assertfail(message, "strop", 0, "a kernel", 1); }

/// A hint, and safe before `await_earlier_grids`: L2 sees every later write.
__forceinline__ void prefetch_to_l2(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

template <class Word>
__forceinline__ Word shuffle(Word value, int lane) {
  return __shfl_sync(~0U, value, lane);
}

/// In how many lanes the condition holds. The whole warp calls it.
__forceinline__ int count_lanes(bool condition) { return __popc(__ballot_sync(~0U, condition)); }

/// Marks a value as the same throughout the warp, and keeps the compiler from computing it again.
__forceinline__ u32 kept(u32 value) { return shuffle(value, 0); }

/// The same for a value that differs from lane to lane. The whole warp calls it.
__forceinline__ int kept_by_lane(int value) { return __shfl_xor_sync(~0U, value, 0); }

__forceinline__ char* kept_by_lane(char* shared) {
  return static_cast<char*>(__cvta_shared_to_generic(static_cast<u32>(kept_by_lane(shared_address(shared)))));
}

/// Hides how a value was made, so that the compiler keeps all its 32 bits.
__forceinline__ u32 opaque(u32 value) {
  asm("" : "+r"(value));
  return value;
}

/// Keeps a finished address whole, where the compiler would add its parts again at every use.
template <class Element>
__forceinline__ Element* whole(Element* address) {
  asm("" : "+l"(address));
  return address;
}

/// The block's dynamic shared memory. A whole warp calls this, once: from sm_90 on the address comes from a slow
/// special register, which the compiler would otherwise read at every use.
__forceinline__ char* shared_memory() {
  extern __shared__ __align__(1024) char memory[];
#if __CUDA_ARCH__ >= 900
  return static_cast<char*>(__cvta_shared_to_generic(kept(shared_address(memory))));
#else
  return memory;
#endif
}

/// For an address whose origin the compiler cannot see.
__forceinline__ void store_global(void* address, const u32 (&words)[4]) {
  asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(words[0]), "r"(words[1]), "r"(words[2]),
               "r"(words[3])
               : "memory");
}

__forceinline__ u16 load_global(const u16* address) {
  __builtin_assume(__isGlobal(address));
  return *address;
}

// Arithmetic

/// The larger, or NaN if `value` is.
__forceinline__ float at_least(float value, float bound) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(value) : "f"(bound));
  return value;
#else
  return value < bound ? bound : value;
#endif
}

/// The smaller, or NaN if `value` is.
__forceinline__ float at_most(float value, float bound) {
#if __CUDA_ARCH__ >= 800
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(value) : "f"(bound));
  return value;
#else
  return value > bound ? bound : value;
#endif
}

/// These two are NaN if either value is.
__forceinline__ float maximum(float a, float b) { return __CUDA_ARCH__ >= 800 || b == b ? at_least(a, b) : b; }
__forceinline__ float minimum(float a, float b) { return __CUDA_ARCH__ >= 800 || b == b ? at_most(a, b) : b; }

__forceinline__ float fast_exp2(float value) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

__forceinline__ float fast_reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

/// These two are within two units in the last place, over the whole range.
__forceinline__ float fast_quotient(float value, float divisor) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(value) : "f"(divisor));
  return value;
}

__forceinline__ float fast_root(float value) {
  asm("sqrt.approx.f32 %0, %0;" : "+f"(value));
  return value;
}

// Conversions

__forceinline__ float f16_to_float(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

/// Rounds two values to f16 or bf16, the first into the low half. With `rectify`, ReLU comes for free.
template <DType type, bool rectify = false>
__forceinline__ u32 pack(float low, float high) {
  u32 word;
#if __CUDA_ARCH__ >= 800
  if constexpr (type == f16 && rectify) asm("cvt.rn.relu.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  if constexpr (type == f16 && !rectify) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  if constexpr (type == bf16 && rectify) asm("cvt.rn.relu.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  if constexpr (type == bf16 && !rectify) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
#else
  const auto narrow = [](float value) -> u32 {
    if constexpr (rectify) value = at_least(value, 0);
    const u32 bits = __float_as_uint(value);
    if constexpr (type == bf16) return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    u16 half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
  };
  word = narrow(low) | narrow(high) << 16;
#endif
  return word;
}

/// Byte i of the result is the one that digit i of `selector` names, of the eight in `low` and `high`.
__forceinline__ u32 pick_bytes(u32 low, u32 high, u32 selector) { return __byte_perm(low, high, selector); }

/// Rounds two values to fp8 or i8, as `plugin::to_byte` does. The first goes into the low byte.
template <DType type>
__forceinline__ u32 pack_bytes(float low, float high) {
#if __CUDA_ARCH__ >= 890
  if constexpr (is_fp8(type)) {
    u16 pair;
    if constexpr (type == DType::e4m3)
      asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    if constexpr (type == DType::e5m2)
      asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    return pair;
  }
#endif
  return plugin::to_byte(type, low) | u32{plugin::to_byte(type, high)} << 8;
}

/// The two e4m3 values of a word's low half, in f16.
__forceinline__ u32 widen_e4m3(u32 pair) {
#if __CUDA_ARCH__ >= 890
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(static_cast<u16>(pair)));
#else
  const u32 spread = pick_bytes(pair, 0, 0x1404);
  const u32 size = spread >> 1 & 0x3f803f80;
  const u32 nans = ((size + 0x00800080) & 0x40004000) >> 14;
  pair = size | (spread & 0x80008000) | nans * 0x7e00;
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(0x5c005c00));
#endif
  return pair;
}

// Copies and tensor cores, from sm_80 on

/// `(word & mask) | bits`, in one instruction although both are constants.
template <u32 mask, u32 bits>
__forceinline__ u32 masked_with(u32 word) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(word) : "n"(mask), "n"(bits));
  return word;
}

/// For both halves of the words, in f16 or bf16.
template <DType type>
__forceinline__ u32 multiply_add_pairs(u32 first, u32 factor, u32 addend) {
  if constexpr (type == f16) asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(first) : "r"(factor), "r"(addend));
  if constexpr (type == bf16) asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(first) : "r"(factor), "r"(addend));
  return first;
}

/// Rounds the bits of an f32 to TF32. The tensor cores would drop the low bits instead, and so shrink every product.
__forceinline__ u32 round_to_tf32(u32 bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
  return bits;
}

/// Starts a copy of 4, 8 or 16 bytes to shared memory; unless `valid`, it writes zeros and reads nothing.
template <int bytes>
__forceinline__ void copy_async(void* shared, const void* global, bool valid) {
  if constexpr (bytes == 16) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(shared)), "l"(global),
                 "r"(valid ? 16 : 0)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(shared)), "l"(global), "n"(bytes),
                 "r"(valid ? bytes : 0)
                 : "memory");
  }
}

__forceinline__ void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until at most `pending` of this thread's committed groups are unfinished.
template <int pending>
__forceinline__ void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

/// Loads four 8 x 8 matrices. Lane l gives the address of row l % 8 of matrix l / 8.
template <bool transposed = false>
__forceinline__ void load_matrices(u32 (&words)[4], const void* row) {
  if constexpr (transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
}

/// Loads two, with addresses from the first 16 lanes.
template <bool transposed = false>
__forceinline__ void load_matrices(u32 (&words)[2], const void* row) {
  if constexpr (transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "r"(shared_address(row))
                 : "memory");
  }
}

/// `sums` (16 x 8) += `a` (16 x 16) * `b` (16 x 8). For f32, which stands for TF32, the depth is 8.
template <DType type>
__forceinline__ void mma(float (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
#define STROP_MMA(depth, types)                                      \
  asm("mma.sync.aligned.m16n8k" depth ".row.col.f32." types          \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, " \
      "%2, %3};"                                                     \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])   \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (type == f16) STROP_MMA("16", "f16.f16");
  if constexpr (type == bf16) STROP_MMA("16", "bf16.bf16");
  if constexpr (type == f32) STROP_MMA("8", "tf32.tf32");
#undef STROP_MMA
}

/// The same at a depth of 32, for i8 and u8. The sums wrap around.
template <DType a_type, DType b_type>
__forceinline__ void mma(int (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
#define STROP_MMA(types)                                           \
  asm("mma.sync.aligned.m16n8k32.row.col.s32." types               \
      ".s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "        \
      "{%0, %1, %2, %3};"                                          \
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (a_type == DType::i8 && b_type == DType::i8) STROP_MMA("s8.s8");
  if constexpr (a_type == DType::i8 && b_type == DType::u8) STROP_MMA("s8.u8");
  if constexpr (a_type == DType::u8 && b_type == DType::i8) STROP_MMA("u8.s8");
  if constexpr (a_type == DType::u8 && b_type == DType::u8) STROP_MMA("u8.u8");
#undef STROP_MMA
}

/// `sums` (16 x 8) += `a` (16 x 8) * `b` (8 x 8).
template <DType type>
__forceinline__ void mma(float (&sums)[4], const u32 (&a)[2], u32 b) {
#define STROP_MMA(types)                                                                                       \
  asm("mma.sync.aligned.m16n8k8.row.col.f32." types ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                             \
      : "r"(a[0]), "r"(a[1]), "r"(b))
  if constexpr (type == f16) STROP_MMA("f16.f16");
  if constexpr (type == bf16) STROP_MMA("bf16.bf16");
#undef STROP_MMA
}

}  // namespace strop::gpu::isa
