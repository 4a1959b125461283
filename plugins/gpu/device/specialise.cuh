// Bakes a problem's sizes into a kernel, whose code stays the same: it reads them from a copy of its parameters, and
// the compiler folds what it knows of that copy. Divisions, strides and trip counts then become immediates.
//
// No array of the parameters may be indexed by a value that is unknown at compile time, or the copy lands in memory.
#pragma once

#include "gpu/device/common.hpp"

namespace strop::gpu {

inline constexpr bool is_specialised = baked.count != 0;

template <class Sizes, class Params>
__forceinline__ const Params& specialised(const Params& given, Baked<>) {
  return given;
}

/// `Sizes` is the base of `Params` that the words spell.
template <class Sizes, class Params, int... words>
__forceinline__ Params specialised(const Params& given, Baked<words...>) {
  struct Spelling {
    int at[sizeof...(words)];
  };
  constexpr auto sizes = __builtin_bit_cast(Sizes, Spelling{words...});
  Params known = given;
  static_cast<Sizes&>(known) = sizes;
  return known;
}

}  // namespace strop::gpu
