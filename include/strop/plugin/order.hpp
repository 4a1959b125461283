// The order of a merge's keys. This header includes only what device code can share.
#pragma once

#include "strop/types.hpp"

namespace strop::plugin {

/// An unsigned integer of 16 bytes, with as much arithmetic as ordering takes.
struct alignas(16) Bits128 {
  unsigned long long low;
  unsigned long long high;

  constexpr Bits128 operator^(Bits128 other) const { return {low ^ other.low, high ^ other.high}; }
  constexpr Bits128 operator~() const { return {~low, ~high}; }
  constexpr bool operator<(Bits128 other) const {
    return static_cast<int>(high < other.high) + static_cast<int>(high <= other.high && low < other.low) != 0;
  }
};

template <int bytes>
constexpr auto zero_bits() {
  if constexpr (bytes == 16) return Bits128{};
  if constexpr (bytes == 8) return 0ULL;
  if constexpr (bytes == 4) return 0U;
  if constexpr (bytes == 2) return static_cast<unsigned short>(0);
  if constexpr (bytes == 1) return static_cast<unsigned char>(0);
}

/// The unsigned integer of this size.
template <int bytes>
using Bits = decltype(zero_bits<bytes>());

/// The bits of positive infinity, or 0 for an integer type.
constexpr unsigned long long infinity_bits(DType dtype) {
  const TypeInfo& type = info_of(dtype);
  return is_real(dtype) ? ((1ULL << (type.bits - type.precision)) - 1) << (type.precision - 1) : 0;
}

/// Maps the bits of a key to its rank: an unsigned integer that is smaller exactly when the key comes earlier. As in
/// NumPy, all NaNs are equal and the largest, and -0.0 equals 0.0.
template <int bytes, bool floating>
struct KeyOrder {
  using Key = Bits<bytes>;

  Key flip{};  ///< An integer's rank is its bits with these inverted.
  Key infinity{};

  static constexpr Key sign() {
    if constexpr (bytes == 16) {
      return {0, 1ULL << 63U};
    } else {
      return static_cast<Key>(Key{1} << (8U * bytes - 1));
    }
  }

  constexpr KeyOrder(DType dtype, bool descending) {
    if (info_of(dtype).kind == TypeKind::signed_integer) flip = sign();
    if (descending) flip = static_cast<Key>(~flip);
    if constexpr (floating) infinity = static_cast<Key>(infinity_bits(dtype));
  }

  constexpr Key operator()(Key key) const {
    if constexpr (floating) {
      const auto magnitude = static_cast<Key>(key & (sign() - 1));
      const auto negative = static_cast<Key>(Key{0} - (key >> (8U * bytes - 1)));
      const auto nan = static_cast<Key>(Key{0} - static_cast<Key>(magnitude > infinity));
      key = static_cast<Key>((sign() + ((magnitude ^ negative) - negative)) | nan);
    }
    return static_cast<Key>(key ^ flip);
  }
};

constexpr bool every_type_has_an_order() {
  for (int index = 0; index < type_count; ++index) {
    const int bits = type_table[index].bits;
    if (bits < 8 || bits > 128 || (bits & (bits - 1)) != 0) return false;
  }
  return true;
}

/// Calls `visit` with the order of these keys, which are not fp8.
template <class Visit>
constexpr auto with_key_order(DType dtype, bool descending, Visit visit) {
  static_assert(every_type_has_an_order());
  const bool floating = is_real(dtype);
  switch (size_of(dtype)) {
    case 1: return visit(KeyOrder<1, false>(dtype, descending));
    case 2:
      return floating ? visit(KeyOrder<2, true>(dtype, descending)) : visit(KeyOrder<2, false>(dtype, descending));
    case 4:
      return floating ? visit(KeyOrder<4, true>(dtype, descending)) : visit(KeyOrder<4, false>(dtype, descending));
    case 8:
      return floating ? visit(KeyOrder<8, true>(dtype, descending)) : visit(KeyOrder<8, false>(dtype, descending));
    default: return visit(KeyOrder<16, false>(dtype, descending));
  }
}

}  // namespace strop::plugin
