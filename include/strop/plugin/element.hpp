// Reads and writes f32, f16 and bf16 elements on the host.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "strop/types.hpp"

namespace strop::plugin {

inline float load_element(DType dtype, const void* data, std::int64_t index) {
  if (dtype == f32) return static_cast<const float*>(data)[index];
  const std::uint16_t bits = static_cast<const std::uint16_t*>(data)[index];
  if (dtype != f16) return std::bit_cast<float>(std::uint32_t{bits} << 16U);
  // The compiler's conversion can be a library call, so it is kept for subnormals, infinities and NaN.
  const std::uint32_t size = bits & 0x7fffU;
  const std::uint32_t sign = (bits & 0x8000U) << 16U;
  if (size == 0) return std::bit_cast<float>(sign);
  if (size < 0x0400U || size >= 0x7c00U) return static_cast<float>(std::bit_cast<_Float16>(bits));
  return std::bit_cast<float>(sign | ((size << 13U) + ((127U - 15U) << 23U)));
}

/// Rounds to nearest, ties to even.
inline void store_element(DType dtype, void* data, std::int64_t index, float value) {
  if (dtype == f32) {
    static_cast<float*>(data)[index] = value;
    return;
  }
  std::uint16_t& element = static_cast<std::uint16_t*>(data)[index];
  if (std::isnan(value)) {
    element = 0x7fff;
  } else if (dtype == f16) {
    element = std::bit_cast<std::uint16_t>(static_cast<_Float16>(value));
  } else {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    element = static_cast<std::uint16_t>((bits + 0x7fffU + (bits >> 16U & 1U)) >> 16U);
  }
}

}  // namespace strop::plugin
