// The instructions that the portable kernels use, on the compiler's builtins, which leave every wait to it. Each is
// described in cuda/device/instructions.cuh. Every translation unit starts with this file.
#pragma once

#pragma clang force_cuda_host_device begin

#include "gpu/device/common.hpp"
#include "hip/generation_spec.hpp"
#include "strop/plugin/fp8.hpp"

#ifdef __HIP__
#define __grid_constant__
// A second bound would count waves for each SIMD, and not blocks.
#undef __launch_bounds__
#define __launch_bounds__(threads, ...) __attribute__((amdgpu_flat_work_group_size(1, threads)))
#define STROP_GLOBAL __attribute__((address_space(1)))
#endif

namespace strop::gpu {

inline constexpr hip::Generation generation{STROP_GENERATION};
inline constexpr int wave_size = hip::lanes_of(generation);

__forceinline__ int lane_in_wave() { return threadIdx.x % wave_size; }

__forceinline__ void __syncwarp() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

namespace isa {

__forceinline__ void await_earlier_grids() {}
__forceinline__ void fail(const char* /*message*/) { __builtin_trap(); }
__forceinline__ void prefetch_to_l2(const void* /*address*/) {}

/// Lanes count from the start of the caller's warp, so those from 32 on are in the wave's other one.
template <class Word>
__forceinline__ Word shuffle(Word value, int lane) {
  struct Parts {
    int at[sizeof(Word) / 4];
  };
  auto parts = __builtin_bit_cast(Parts, value);
  for (int& part : parts.at) part = __builtin_amdgcn_ds_bpermute(4 * (lane ^ (lane_in_wave() & warp_size)), part);
  return __builtin_bit_cast(Word, parts);
}

/// A bit for each of the wave's lanes.
template <int lanes = wave_size>
__forceinline__ u64 ballot(bool condition) {
  if constexpr (lanes == 64) return __builtin_amdgcn_ballot_w64(condition);
  if constexpr (lanes == 32) return __builtin_amdgcn_ballot_w32(condition);
}

__forceinline__ int count_lanes(bool condition) {
  return __builtin_popcount(static_cast<u32>(ballot(condition) >> (lane_in_wave() & warp_size)));
}

__forceinline__ u32 opaque(u32 value) { return value; }

/// In a scalar register, so that what depends on it alone branches for the whole wave.
__forceinline__ int wave() { return __builtin_amdgcn_readfirstlane(threadIdx.x / wave_size); }

/// Taking the address of the parameter itself would copy it to each lane's stack.
template <class Params>
__forceinline__ const Params& in_place(const Params& /*only_parameter*/) {
  return *(const Params*)__builtin_amdgcn_kernarg_segment_ptr();
}

__forceinline__ char* shared_memory() {
  extern __shared__ __attribute__((aligned(16))) char dynamic_memory[];
  return dynamic_memory;
}

template <int count>
using Words [[gnu::vector_size(4 * count)]] = u32;

// Where the compiler cannot tell that an address is global, waits for it and for shared memory hold each other up.

template <class Value>
__forceinline__ Value load_global(const void* address) {
  return *(const STROP_GLOBAL Value*)address;
}

__forceinline__ void store_global(void* address, const u32 (&words)[4]) {
  *(STROP_GLOBAL Words<4>*)address = Words<4>{words[0], words[1], words[2], words[3]};
}

// There are no asynchronous copies, so these appear only in branches that are discarded.
template <int bytes>
void copy_async(void* shared, const void* global, bool valid);
void commit_copies();
template <int pending>
void await_copies();

// Arithmetic

__forceinline__ float at_least(float value, float bound) { return value < bound ? bound : value; }
__forceinline__ float at_most(float value, float bound) { return value > bound ? bound : value; }
__forceinline__ float maximum(float a, float b) { return b == b ? at_least(a, b) : b; }
__forceinline__ float minimum(float a, float b) { return b == b ? at_most(a, b) : b; }
__forceinline__ float fast_exp2(float value) { return __builtin_amdgcn_exp2f(value); }
__forceinline__ float fast_reciprocal(float value) { return __builtin_amdgcn_rcpf(value); }

// The quick instructions for these two take a subnormal for zero.
__forceinline__ float fast_quotient(float value, float divisor) { return value / divisor; }
__forceinline__ float fast_root(float value) { return __builtin_sqrtf(value); }

// Conversions

__forceinline__ float f16_to_float(u16 bits) { return __builtin_bit_cast(_Float16, bits); }

template <DType type, bool rectify = false>
__forceinline__ u32 pack(float low, float high) {
  const auto narrow = [](float value) -> u32 {
    if constexpr (rectify) value = at_least(value, 0);
    if constexpr (type == f16) return __builtin_bit_cast(u16, static_cast<_Float16>(value));
    const u32 bits = __builtin_bit_cast(u32, value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  };
  return narrow(low) | narrow(high) << 16;
}

// CDNA 3's own fp8 has another bias than ours, so these two work on the bits.

template <DType type>
__forceinline__ u32 pack_bytes(float low, float high) {
  return plugin::to_byte(type, low) | u32{plugin::to_byte(type, high)} << 8;
}

__forceinline__ u32 widen_e4m3(u32 pair) {
  const auto widen = [](u32 byte) {
    const float size = (byte & 0x7f) == 0x7f ? __builtin_nanf("") : f16_to_float((byte & 0x7f) << 7) * 256;
    return (byte & 0x80) != 0 ? -size : size;
  };
  return pack<f16>(widen(pair), widen(pair >> 8));
}

}  // namespace isa
}  // namespace strop::gpu
