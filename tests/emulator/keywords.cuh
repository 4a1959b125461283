// The keywords and functions that CUDA and HIP share, for a kernel that is compiled for the host.
#pragma once

#include "emulator/block.hpp"

#define __global__
#define __forceinline__ inline
#define __noinline__ inline
#define __launch_bounds__(...)
#define __grid_constant__ &

#define STROP_ENTRY(name, function) \
  extern "C" STROP_EMULATOR const ::strop::emulator::Kernel name##_entry = ::strop::emulator::Entry<&function>::kernel;

#define threadIdx ::strop::emulator::position.thread
#define blockIdx ::strop::emulator::position.block
#define blockDim ::strop::emulator::position.block_size
#define gridDim ::strop::emulator::position.grid_size

#define fmaf __builtin_fmaf
#define fabsf __builtin_fabsf
#define fabs __builtin_fabs
#define rint __builtin_rint
#define sqrt(x) __builtin_sqrt(x)
#define cos(...) __builtin_cos(__VA_ARGS__)
#define cosf(...) __builtin_cosf(__VA_ARGS__)
#define erf(...) __builtin_erf(__VA_ARGS__)
#define erfc(...) __builtin_erfc(__VA_ARGS__)
#define erff(...) __builtin_erff(__VA_ARGS__)
#define exp(...) __builtin_exp(__VA_ARGS__)
#define expf(...) __builtin_expf(__VA_ARGS__)
#define fmaxf(...) __builtin_fmaxf(__VA_ARGS__)
#define log(...) __builtin_log(__VA_ARGS__)
#define logf(...) __builtin_logf(__VA_ARGS__)
#define pow(...) __builtin_pow(__VA_ARGS__)
#define powf(...) __builtin_powf(__VA_ARGS__)
#define sin(...) __builtin_sin(__VA_ARGS__)
#define sinf(...) __builtin_sinf(__VA_ARGS__)
#define tanh(...) __builtin_tanh(__VA_ARGS__)
#define tanhf(...) __builtin_tanhf(__VA_ARGS__)

inline void __syncthreads() { strop::emulator::sync_block(); }

inline bool __syncthreads_or(bool condition) {
  static bool any;
  __syncthreads();
  any = false;
  __syncthreads();
  any |= condition;
  __syncthreads();
  return any;
}

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline int __float_as_int(float value) { return __builtin_bit_cast(int, value); }
inline void atomicMin(unsigned long long* address, unsigned long long value) {
  if (value < *address) *address = value;
}

namespace strop::emulator {

template <class Value>
struct Plain {
  using Type = Value;
};

template <class Value>
struct Plain<Value&> : Plain<Value> {};

template <auto function>
struct Entry;

template <class... Arguments, void (*function)(Arguments...)>
struct Entry<function> {
  struct Call {
    Call(Arguments... arguments) { function(arguments...); }
  };

  static constexpr unsigned bytes[] = {sizeof(Arguments)..., 0};
  // Braces take their arguments in order.
  static constexpr Kernel kernel{
      [](const void* const* next) { Call{*static_cast<const typename Plain<Arguments>::Type*>(*next++)...}; }, bytes};
};

}  // namespace strop::emulator
