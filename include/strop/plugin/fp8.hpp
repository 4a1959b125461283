// The two 8-bit reals. Device code shares this header.
#pragma once

#include "strop/types.hpp"

namespace strop::plugin {

constexpr float from_fp8(DType type, unsigned char code) {
  const auto fraction = static_cast<unsigned>(info_of(type).precision - 1);
  const auto smallest = static_cast<float>(info_of(type).smallest);
  const unsigned size = code & 0x7fU;
  float value = size >> fraction == 0 ? static_cast<float>(size) * (smallest / static_cast<float>(1U << fraction))
                                      : __builtin_bit_cast(float, size << (23 - fraction)) * (smallest * 0x1p126F);
  if (value > static_cast<float>(info_of(type).largest))
    value = __builtin_bit_cast(float, size == 0x7c ? 0x7f800000U : 0x7fffffffU);
  return code < 0x80 ? value : -value;
}

/// Rounds to nearest, ties to even. What lies beyond the range, an infinity too, becomes the largest value.
constexpr unsigned char to_fp8(DType type, float value) {
  const auto dropped = static_cast<unsigned>(24 - info_of(type).precision);
  const auto smallest = __builtin_bit_cast(unsigned, static_cast<float>(info_of(type).smallest));
  const auto largest = __builtin_bit_cast(unsigned, static_cast<float>(info_of(type).largest));
  const auto bits = __builtin_bit_cast(unsigned, value);
  const unsigned given = bits & 0x7fffffffU;
  const unsigned size = given < largest ? given : largest;
  // Beside this number, f32 has the spacing of the subnormals.
  const unsigned shifter = smallest + (dropped << 23U);
  const unsigned subnormal =
      __builtin_bit_cast(unsigned, __builtin_bit_cast(float, size) + __builtin_bit_cast(float, shifter)) - shifter;
  const unsigned normal =
      (size - smallest + (1U << 23U) + (1U << (dropped - 1)) - 1 + (size >> dropped & 1U)) >> dropped;
  return given > 0x7f800000 ? 0x7f : (size < smallest ? subnormal : normal) | (bits >> 24U & 0x80U);
}

/// The same for either of those or for i8, in which NaN becomes 0.
constexpr unsigned char to_byte(DType type, float value) {
  if (is_fp8(type)) return to_fp8(type, value);
  const float within = value > 127 ? 127 : value >= -128 ? value : value < 0 ? -128 : 0;
  return static_cast<unsigned char>(__builtin_bit_cast(unsigned, within + 0x1.8p23F));
}

/// The scale that takes a block's largest magnitude to the end of a type's range. It is never subnormal.
constexpr float scale_for(DType type, float magnitude) {
  const float scale = magnitude / static_cast<float>(info_of(type).largest);
  return scale < 0x1p-126F ? 0x1p-126F : scale;
}

}  // namespace strop::plugin
