// Reads and writes f32, f16, bf16 and fp8 elements on the host.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "strop/error.hpp"
#include "strop/names.hpp"
#include "strop/plugin/fp8.hpp"

namespace strop::plugin {

#ifdef __aarch64__
using Half = __fp16;  // GCC 12 has no _Float16 in C++ there.
#else
using Half = _Float16;
#endif

[[noreturn]] inline void refuse_type(DType dtype) {
  throw Error(ErrorCode::unsupported, "does not know the type " + std::string(name_of(dtype)));
}

/// Picks by type, and throws for any other.
template <class Value>
Value for_type(DType dtype, Value for_f32, Value for_f16, Value for_bf16) {
  if (!is_compute_type(dtype)) refuse_type(dtype);
  return dtype == f32 ? for_f32 : dtype == f16 ? for_f16 : for_bf16;
}

/// Turns an f16's exponent into an f32's, in an f32's place.
inline constexpr std::uint32_t f16_rebias = (127U - 15U) << 23U;

inline float load_element(DType dtype, const void* data, std::int64_t index) {
  if (dtype == f32) return static_cast<const float*>(data)[index];
  if (is_fp8(dtype)) return from_fp8(dtype, static_cast<const std::uint8_t*>(data)[index]);
  const std::uint16_t bits = static_cast<const std::uint16_t*>(data)[index];
  if (dtype == bf16) return std::bit_cast<float>(std::uint32_t{bits} << 16U);
  if (dtype != f16) refuse_type(dtype);
  // The compiler's conversion can be a library call, so it is kept for subnormals, infinities and NaN.
  const std::uint32_t size = bits & 0x7fffU;
  const std::uint32_t sign = (bits & 0x8000U) << 16U;
  if (size == 0) return std::bit_cast<float>(sign);
  if (size < 0x0400U || size >= 0x7c00U) return static_cast<float>(std::bit_cast<Half>(bits));
  return std::bit_cast<float>(sign | ((size << 13U) + f16_rebias));
}

/// Rounds to nearest, ties to even. fp8 saturates.
inline void store_element(DType dtype, void* data, std::int64_t index, float value) {
  if (dtype == f32) {
    static_cast<float*>(data)[index] = value;
    return;
  }
  if (is_fp8(dtype)) {
    static_cast<std::uint8_t*>(data)[index] = to_fp8(dtype, value);
    return;
  }
  if (!is_compute_type(dtype)) refuse_type(dtype);
  std::uint16_t& element = static_cast<std::uint16_t*>(data)[index];
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const auto rounded = [](std::uint32_t wide, unsigned dropped) {
    return (wide + (1U << (dropped - 1)) - 1 + (wide >> dropped & 1U)) >> dropped;
  };
  const std::uint32_t sign = bits >> 16U & 0x8000U;
  if (std::isnan(value)) {
    element = 0x7fff;
  } else if (dtype == bf16) {
    element = static_cast<std::uint16_t>(rounded(bits, 16));
  } else if (value == 0) {
    element = static_cast<std::uint16_t>(sign);
  } else if (std::abs(value) >= 0x1p-14F && std::abs(value) < 0x1p16F) {
    element = static_cast<std::uint16_t>(sign | rounded((bits & 0x7fffffffU) - f16_rebias, 13));
  } else {
    element = std::bit_cast<std::uint16_t>(static_cast<Half>(value));
  }
}

}  // namespace strop::plugin
