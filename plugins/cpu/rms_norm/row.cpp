// One pass over a row sums its squares, and a second, from the cache, scales it.
//
// Highway includes this file again for each instruction set.
#include "cpu/rms_norm/row.hpp"

#include <algorithm>

#include "cpu/simd/targets.hpp"
#include "strop/plugin/element.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/rms_norm/row.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace strop::cpu::HWY_NAMESPACE {

#include "cpu/simd/vector-inl.hpp"

/// The squares share a sign, so they are summed in short chains, and those in double precision.
template <DType type>
HWY_INLINE double sum_of_squares(const Element<type>* x, std::int64_t count) {
  constexpr int ways = 4;
  constexpr std::int64_t chain = 32;
  double total = 0;
  for (std::int64_t at = 0; at < count;) {
    const std::int64_t end = std::min(count, at + chain * ways * lanes);
    Vector sums[ways] = {splat(0), splat(0), splat(0), splat(0)};
    while (at + ways * lanes <= end) {
      STROP_UNROLL for (Vector& sum : sums) {
        const Vector value = load<type>(x + at);
        sum = hn::MulAdd(value, value, sum);
        at += lanes;
      }
    }
    for (; at < end; at += lanes) {
      const Vector value = at + lanes <= end ? load<type>(x + at) : load_first<type>(x + at, end - at);
      sums[0] = hn::MulAdd(value, value, sums[0]);
    }
    total += hn::GetLane(hn::SumOfLanes(floats, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]))));
  }
  return total;
}

template <DType type>
float normalise(const void* from, const float* weight, void* to, std::int64_t count, float eps) {
  const auto* x = static_cast<const Element<type>*>(from);
  auto* y = static_cast<Element<type>*>(to);
  const double mean = count == 0 ? 0 : sum_of_squares<type>(x, count) / static_cast<double>(count);
  const float inverse = 1 / std::sqrt(static_cast<float>(mean) + eps);
  std::int64_t at = 0;
  for (; at + lanes <= count; at += lanes) {
    const Vector scaled = hn::Mul(load<type>(x + at), splat(inverse));
    store<type>(weight != nullptr ? hn::Mul(scaled, load(weight + at)) : scaled, y + at);
  }
  if (const std::int64_t rest = count - at; rest > 0) {
    const Vector scaled = hn::Mul(load_first<type>(x + at, rest), splat(inverse));
    store_first<type>(weight != nullptr ? hn::Mul(scaled, load_first(weight + at, rest)) : scaled, y + at, rest);
  }
  return inverse;
}

NormaliseRow normaliser(DType type) { return plugin::for_type(type, normalise<f32>, normalise<f16>, normalise<bf16>); }

}  // namespace strop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strop::cpu {

NormaliseRow row_normaliser(std::string_view instruction_set, DType type) {
  return STROP_FOR_SET(instruction_set, normaliser)(type);
}

}  // namespace strop::cpu
#endif
