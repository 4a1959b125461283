// Takes the place of instructions.cuh when a kernel is compiled for the host.
#pragma once

#include "emulator/keywords.cuh"
#include "gpu/device/common.hpp"
#include "strop/plugin/fp8.hpp"
#include "tensor_core.hpp"

#define __CUDACC_RTC__

namespace strop::gpu {

inline void __syncwarp() {
  const char nothing = 0;
  emulator::exchange(&nothing, sizeof nothing);
}

namespace isa {

inline char* shared_memory() { return emulator::strop_shared_memory; }

template <class Element>
Element* whole(Element* address) {
  return address;
}

template <class Params>
const Params& in_place(const Params& only_parameter) {
  return only_parameter;
}

inline u32 opaque(u32 value) { return value; }
inline u32 kept(u32 value) { return value; }
inline int kept_by_lane(int value) { return value; }
inline char* kept_by_lane(char* shared) { return shared; }
inline void await_earlier_grids() {}
inline void fail(const char* /*message*/) { __builtin_trap(); }
inline void prefetch_to_l2(const void* /*address*/) {}

template <class Word>
Word shuffle(Word value, int lane) {
  __builtin_memcpy(&value, emulator::exchange(&value, sizeof value)[lane].bytes, sizeof value);
  return value;
}

inline int count_lanes(bool condition) {
  const emulator::Message* lanes = emulator::exchange(&condition, sizeof condition);
  int count = 0;
  for (int lane = 0; lane < warp_size; ++lane) count += lanes[lane].bytes[0];
  return count;
}

inline void store_global(void* address, const u32 (&words)[4]) {
  if (reinterpret_cast<u64>(address) % 16 != 0) emulator::fault("a misaligned store");
  __builtin_memcpy(address, words, sizeof words);
}

inline u16 load_global(const u16* address) { return *address; }

inline float at_least(float value, float bound) { return value < bound ? bound : value; }
inline float at_most(float value, float bound) { return value > bound ? bound : value; }
inline float maximum(float a, float b) { return b == b ? at_least(a, b) : b; }
inline float minimum(float a, float b) { return b == b ? at_most(a, b) : b; }
inline float fast_exp2(float value) { return __builtin_exp2f(value); }
inline float fast_reciprocal(float value) { return 1 / value; }
inline float fast_quotient(float value, float divisor) {
  return __builtin_isnormal(1 / divisor) ? value * (1 / divisor) : value / divisor;
}
inline float fast_root(float value) { return __builtin_sqrtf(value); }

inline u32 round_to_tf32(u32 bits) {
  return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fffe000 : (bits + 0x1000) & ~0x1fffU;
}

inline float f16_to_float(u16 bits) {
  if ((bits & 0x7c00) == 0x7c00) return __builtin_bit_cast(_Float16, bits);
  return __uint_as_float((bits & 0x8000U) << 16 | (bits & 0x7fffU) << 13) * 0x1p112F;
}

template <DType type, bool rectify = false>
u32 pack(float low, float high) {
  const auto narrow = [](float value) -> u32 {
    if (value != value) return 0x7fff;
    if (rectify) value = at_least(value, 0);
    const u32 bits = __float_as_uint(value);
    return type == f16 ? __builtin_bit_cast(u16, static_cast<_Float16>(value))
                       : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  };
  return narrow(low) | narrow(high) << 16;
}

inline u32 pick_bytes(u32 low, u32 high, u32 selector) {
  u32 word = 0;
  for (int i = 0; i < 4; ++i)
    word |= static_cast<u32>((u64{high} << 32 | low) >> (selector >> 4 * i & 7) * 8 & 255) << 8 * i;
  return word;
}

template <DType type>
u32 pack_bytes(float low, float high) {
  return plugin::to_byte(type, low) | u32{plugin::to_byte(type, high)} << 8;
}

inline u32 widen_e4m3(u32 pair) {
  return pack<f16>(plugin::from_fp8(DType::e4m3, pair), plugin::from_fp8(DType::e4m3, pair >> 8));
}

template <u32 mask, u32 bits>
u32 masked_with(u32 word) {
  return (word & mask) | bits;
}

template <DType type>
u32 multiply_add_pairs(u32 first, u32 factor, u32 addend) {
  const auto half = [](u32 bits) { return type == f16 ? f16_to_float(bits) : __uint_as_float(bits << 16); };
  return pack<type>(half(first) * half(factor) + half(addend),
                    half(first >> 16) * half(factor >> 16) + half(addend >> 16));
}

template <int bytes>
void copy_async(void* shared, const void* global, bool valid) {
  emulator::copy_async(shared, global, bytes, valid);
}

inline void commit_copies() { emulator::commit_copies(); }

template <int pending>
void await_copies() {
  emulator::await_copies(pending);
}

/// Half of one of the words that a lane has sent.
inline u16 half_of(const emulator::Message& message, int index) {
  u16 half;
  __builtin_memcpy(&half, message.bytes + 2 * index, 2);
  return half;
}

template <bool transposed = false, int count>
__attribute__((noinline)) void load_matrices(u32 (&words)[count], const void* row) {
  const int lane = threadIdx.x % warp_size;
  if (reinterpret_cast<u64>(row) % 16 != 0) emulator::fault("a misaligned ldmatrix");
  const emulator::Message* rows = emulator::exchange(row, lane < 8 * count ? 16 : 0);
  for (int matrix = 0; matrix < count; ++matrix, rows += 8) {
    const auto element = [&](int i) -> u32 {
      return transposed ? half_of(rows[lane % 4 * 2 + i], lane / 4) : half_of(rows[lane / 4], lane % 4 * 2 + i);
    };
    words[matrix] = element(0) | element(1) << 16;
  }
}

template <DType type>
void multiply(float (&sums)[4], const u32 (&operands)[6], int depth) {
  emulator::multiply(type, sums, operands, depth);
}

template <DType type>
void mma(float (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  multiply<type>(sums, {a[0], a[1], a[2], a[3], b0, b1}, 16);
}

template <DType a_type, DType b_type>
void mma(int (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  const u32 operands[] = {a[0], a[1], a[2], a[3], b0, b1};
  emulator::multiply_integers(a_type, b_type, sums, operands);
}

template <DType type>
void mma(float (&sums)[4], const u32 (&a)[2], u32 b) {
  multiply<type>(sums, {a[0], a[1], 0, 0, b, 0}, 8);
}

}  // namespace isa
}  // namespace strop::gpu
