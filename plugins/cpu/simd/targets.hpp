// The instruction sets for which Highway builds a source. It comes before Highway's own headers.
#pragma once

#include <array>
#include <string_view>
#include <utility>

// Left out: near twins of other sets, and those whose vectors have no fixed size and so cannot stand in arrays.
#include <hwy/detect_compiler_arch.h>
#if HWY_ARCH_X86
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_EMU128 | HWY_SCALAR))
#else
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#endif

/// The build of `function` for the set of this name, or else the one for any machine.
#define STROP_FOR_SET(set, function)                                                                                \
  ::strop::cpu::for_set<decltype(&HWY_STATIC_DISPATCH(function))>(                                                  \
      set,                                                                                                          \
      {HWY_CHOOSE_AVX3(function), HWY_CHOOSE_AVX2(function), HWY_CHOOSE_SSE4(function), HWY_CHOOSE_NEON(function)}, \
      &HWY_STATIC_DISPATCH(function))

namespace strop::cpu {

template <class Function>
Function for_set(std::string_view set, const std::array<Function, 4>& builds, Function general) {
  constexpr std::array<std::string_view, 4> names{"avx512", "avx2", "sse4", "neon"};
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (names[index] == set && builds[index] != nullptr) return builds[index];
  }
  return general;
}

}  // namespace strop::cpu
