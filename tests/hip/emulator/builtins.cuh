// Stands in for the builtins of AMD's compiler, when a kernel is compiled for the host. Strop's wrappers stay its own.
#pragma once

#include "emulator/keywords.cuh"
#include "matrix_core.hpp"

#define __HIPCC_RTC__
#define STROP_GLOBAL
#define __bf16 short

// `extern __shared__ char dynamic_memory[]` then declares the emulator's pointer.
#define __shared__
#define dynamic_memory (*shared_pointer)
namespace strop::gpu::isa {
extern STROP_EMULATOR char (*shared_pointer)[] asm("strop_shared_memory");
}

#define __builtin_amdgcn_fence(...)
#define __builtin_amdgcn_wave_barrier() ::strop::emulator::vote(false)
#define __builtin_amdgcn_ballot_w32 ::strop::emulator::vote
#define __builtin_amdgcn_ballot_w64 ::strop::emulator::vote
#define __builtin_amdgcn_kernarg_segment_ptr() ::strop::emulator::position.first_argument
#define __builtin_amdgcn_exp2f __builtin_exp2f
#define __builtin_amdgcn_rcpf(x) (1 / (x))

// A warp may shuffle within itself while the other one of its wave is elsewhere.
inline int __builtin_amdgcn_ds_bpermute(int address, int value) {
  const unsigned lanes = strop::emulator::position.wave_size, source = address / 4 % lanes;
  const unsigned group = (source ^ threadIdx.x % lanes) < 32 ? 32 : lanes;
  __builtin_memcpy(&value, strop::emulator::exchange(&value, sizeof value, group)[source % group].bytes, sizeof value);
  return value;
}

inline int __builtin_amdgcn_readfirstlane(int value) {
  __builtin_memcpy(&value, strop::emulator::exchange(&value, sizeof value, strop::emulator::position.wave_size)->bytes,
                   sizeof value);
  return value;
}

template <class Operand, class Sums>
Sums strop_multiply(const char* layout, strop::emulator::Input input, Operand a, Operand b, Sums sums) {
  strop::emulator::multiply(layout, input, &a, &b, sizeof a, reinterpret_cast<float*>(&sums));
  return sums;
}

#define STROP_MULTIPLY(layout, input, a, b, sums, ...) \
  strop_multiply(layout, ::strop::emulator::Input::input, a, b, sums)
#define __builtin_amdgcn_mfma_f32_16x16x4f32(a, b, ...) \
  STROP_MULTIPLY("mfma_16x16x4", f32, float(a), float(b), __VA_ARGS__)
#define __builtin_amdgcn_mfma_f32_16x16x16f16(...) STROP_MULTIPLY("mfma_16x16x16", f16, __VA_ARGS__)
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(...) STROP_MULTIPLY("mfma_16x16x16", bf16, __VA_ARGS__)
#define __builtin_amdgcn_mfma_f32_16x16x32_f16(...) STROP_MULTIPLY("mfma_16x16x32", f16, __VA_ARGS__)
#define __builtin_amdgcn_mfma_f32_16x16x32_bf16(...) STROP_MULTIPLY("mfma_16x16x32", bf16, __VA_ARGS__)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(...) STROP_MULTIPLY("wmma_gfx11", f16, __VA_ARGS__)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(...) STROP_MULTIPLY("wmma_gfx11", bf16, __VA_ARGS__)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(...) STROP_MULTIPLY("wmma_gfx12", f16, __VA_ARGS__)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(...) STROP_MULTIPLY("wmma_gfx12", bf16, __VA_ARGS__)
