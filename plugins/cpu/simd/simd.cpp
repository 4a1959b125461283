// Highway includes this file again for each instruction set, and with it the *-inl.hpp files, in the order given here.
#include "cpu/simd/simd.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <numbers>
#include <utility>

#include "common/arithmetic.hpp"
#include "cpu/box.hpp"
#include "cpu/simd/targets.hpp"
#include "strop/plugin/element.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/simd.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace strop::cpu::HWY_NAMESPACE {

#include "cpu/simd/vector-inl.hpp"
#include "cpu/simd/functions-inl.hpp"
#include "cpu/simd/copy-inl.hpp"
#include "cpu/simd/epilogue-inl.hpp"
#include "cpu/simd/program-inl.hpp"
#include "cpu/simd/pairs-inl.hpp"
#include "cpu/simd/panel-inl.hpp"
#include "cpu/simd/dot-inl.hpp"
#include "cpu/simd/sliding-inl.hpp"
#include "cpu/simd/stencil-inl.hpp"
#include "cpu/simd/correlation-inl.hpp"
// clang-format on

void offer(std::vector<Simd>& sets) {
  constexpr std::string_view name = HWY_TARGET == HWY_AVX3      ? "avx512"
                                    : HWY_TARGET == HWY_AVX2    ? "avx2"
                                    : HWY_TARGET == HWY_SSE4    ? "sse4"
                                    : HWY_ARCH_ARM && lanes > 1 ? "neon"
                                                                : "portable";
  sets.push_back({name,
                  lanes,
                  tile_rows,
                  many_registers ? 4 : 2,
                  {dot_rows, dot_columns},
                  stencil_tiles,
                  pair_speed(),
                  multiply,
                  dot,
                  slide,
                  stencil<>,
                  correlate,
                  drain,
                  apply,
                  all_finite,
                  are_plain,
                  pair_rows,
                  copy});
}

}  // namespace strop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strop::cpu {

std::vector<Simd> supported_simd() {
  using Offer = void (*)(std::vector<Simd>&);
  const std::pair<std::int64_t, Offer> dynamic[] = {{HWY_AVX3, HWY_CHOOSE_AVX3(offer)},
                                                    {HWY_AVX2, HWY_CHOOSE_AVX2(offer)},
                                                    {HWY_SSE4, HWY_CHOOSE_SSE4(offer)},
                                                    {HWY_NEON, HWY_CHOOSE_NEON(offer)}};
  std::vector<Simd> sets;
  const std::int64_t supported = hwy::SupportedTargets() & ~HWY_STATIC_TARGET;
  for (const auto& [target, offer] : dynamic) {
    if (offer != nullptr && (supported & target) != 0) offer(sets);
  }
  HWY_STATIC_DISPATCH(offer)(sets);
  return sets;
}

}  // namespace strop::cpu
#endif
