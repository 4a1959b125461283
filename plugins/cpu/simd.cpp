#include "cpu/simd.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace strop::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

HWY_INLINE void accumulate(float a, Vector left, Vector right, Vector& left_sum, Vector& right_sum) {
  const Vector repeated = hn::Set(Floats{}, a);
  left_sum = hn::MulAdd(repeated, left, left_sum);
  right_sum = hn::MulAdd(repeated, right, right_sum);
}

HWY_INLINE void add_to(float* row, Vector left, Vector right) {
  const Floats floats;
  float* second = row + hn::Lanes(floats);
  hn::StoreU(hn::Add(hn::LoadU(floats, row), left), floats, row);
  hn::StoreU(hn::Add(hn::LoadU(floats, second), right), floats, second);
}

// The sums have names of their own because vectors of a scalable instruction set cannot stand in arrays.
HWY_INLINE void multiply_tile(const float* a, const float* b, std::int64_t depth, float* sums, std::int64_t pitch) {
  static_assert(tile_rows == 6);
  const Floats floats;
  const std::size_t lanes = hn::Lanes(floats);
  Vector l0 = hn::Zero(floats), l1 = l0, l2 = l0, l3 = l0, l4 = l0, l5 = l0;
  Vector r0 = l0, r1 = l0, r2 = l0, r3 = l0, r4 = l0, r5 = l0;
  for (std::int64_t k = 0; k < depth; ++k, b += 2 * lanes) {
    const Vector left = hn::LoadU(floats, b);
    const Vector right = hn::LoadU(floats, b + lanes);
    accumulate(a[k], left, right, l0, r0);
    accumulate(a[depth + k], left, right, l1, r1);
    accumulate(a[2 * depth + k], left, right, l2, r2);
    accumulate(a[3 * depth + k], left, right, l3, r3);
    accumulate(a[4 * depth + k], left, right, l4, r4);
    accumulate(a[5 * depth + k], left, right, l5, r5);
  }
  add_to(sums, l0, r0);
  add_to(sums + pitch, l1, r1);
  add_to(sums + 2 * pitch, l2, r2);
  add_to(sums + 3 * pitch, l3, r3);
  add_to(sums + 4 * pitch, l4, r4);
  add_to(sums + 5 * pitch, l5, r5);
}

// A panel of B stays in L1 while the rows of A stream past it.
void multiply(const BlockProduct& block) {
  const auto width = static_cast<std::int64_t>(2 * hn::Lanes(Floats{}));
  for (std::int64_t column = 0; column < block.columns; column += width) {
    const float* panel = block.b + column / width * block.panel_stride;
    for (std::int64_t row = 0; row < block.rows; row += tile_rows) {
      multiply_tile(block.a + row * block.depth, panel, block.depth, block.sums + row * block.columns + column,
                    block.columns);
    }
  }
}

Simd describe() { return {hwy::TargetName(HWY_TARGET), static_cast<int>(hn::Lanes(Floats{})), multiply}; }

}  // namespace strop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strop::cpu {

HWY_EXPORT(describe);

const Simd& simd() {
  static const Simd best = [] {
    Simd found = HWY_DYNAMIC_DISPATCH(describe)();
    std::ranges::transform(found.name, found.name.begin(), [](unsigned char letter) { return std::tolower(letter); });
    return found;
  }();
  return best;
}

}  // namespace strop::cpu
#endif
