// What the host and the device both know. Like every header that a kernel includes, it includes no system header.
//
// A kernel has a Spec, which is fixed when it is compiled, and Params, which it gets at each launch. Its host side
// compiles this program:
//
//   #include "gpu/name/spec.hpp"
//   constexpr NameSpec spec{...};
//   constexpr Baked<...> baked;
//   #include "gpu/name/kernel.cuh"
//
// A kernel's constant of a class type is neither `inline` nor a member: HIP would read it from memory at run time.
//
// What is a vendor's own comes from "instructions.cuh" and "fragment.cuh", which each vendor's plug-in supplies.
#pragma once

#include "common/arithmetic.hpp"
#include "strop/types.hpp"

namespace strop::gpu {

// NOLINTBEGIN(readability-identifier-naming): as PTX spells them.
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;
// NOLINTEND(readability-identifier-naming)

/// On every GPU. A wave of 64 lanes is two warps.
inline constexpr int warp_size = 32;

/// The words of a specialised kernel's sizes, or none: see specialise.cuh. A struct of sizes has no padding, whose
/// bytes would differ from one compilation to the next, so some have a filler.
template <int... words>
struct Baked {
  static constexpr int count = sizeof...(words);
};

/// Stands for a value of any enumeration, in the text of a Spec.
struct Enumerator {
  int value;

  template <class Enumeration>
  constexpr operator Enumeration() const {
    return static_cast<Enumeration>(value);
  }
};

/// Where byte `byte` of row `row` goes in a tile of shared memory, whose rows are `row_bytes` long. Its 16-byte vectors
/// trade places within each row so that the same vector of any eight neighbouring rows lies in different banks. Unlike
/// padding, that keeps the lines of 128 bytes that `cp.async` writes whole.
constexpr int swizzled(int row_bytes, u32 row, int byte) {
  const int ways = smaller(row_bytes & -row_bytes, 128) / 16;
  return static_cast<int>(row) * row_bytes + (byte ^ static_cast<int>(row / (8 / ways) % ways * 16));
}

struct Division {
  int quotient;
  int remainder;
};

/// Divides numbers in [0, 2^31) with one multiplication.
struct Divisor {
  int value = 1;
  u32 multiplier = 1;
  u32 shift = 0;

  constexpr Divisor() = default;

  /// Outside [1, 2^31) it is of no use, but harmless.
  constexpr explicit Divisor(i64 divisor) : value(divisor < 1 || divisor > 0x7fffffff ? 1 : static_cast<int>(divisor)) {
    while ((u64{1} << shift) < static_cast<u64>(value)) ++shift;
    multiplier = static_cast<u32>((((u64{1} << shift) - value) << 32U) / value + 1);
  }

  constexpr Division divide(int number) const {
    const auto high = static_cast<u32>(u64{static_cast<u32>(number)} * multiplier >> 32U);
    const auto quotient = static_cast<int>((high + number) >> shift);
    return {quotient, number - quotient * value};
  }
};

}  // namespace strop::gpu
