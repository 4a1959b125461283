// Loops that several tensors walk together.
#pragma once

#include "gpu/device/common.hpp"

namespace strop::gpu {

inline constexpr int nest_rank = 16;

/// Lists run from the innermost loop outwards.
template <int tensors>
struct Nest {
  i64 total;
  int rank;
  Divisor divisors[nest_rank];
  i64 sizes[nest_rank];
  i64 strides[nest_rank][tensors];
};

/// Calls `visit(dim, digit)` for each loop's count after `number` steps. `flat`: the kernel knows that there is one
/// loop.
template <int tensors, class Visit>
constexpr void for_each_digit(const Nest<tensors>& nest, i64 number, Visit visit, bool flat = false) {
#if defined(__CUDACC__) || defined(__HIP__)
#pragma unroll 1
#endif
  for (int dim = 0; !flat && dim < nest.rank - 1; ++dim) {
    const i64 rest = nest.total <= 0x7fffffff ? nest.divisors[dim].divide(static_cast<int>(number)).quotient
                                              : number / nest.sizes[dim];
    visit(dim, number - rest * nest.sizes[dim]);
    number = rest;
  }
  visit(flat ? 0 : nest.rank - 1, number);
}

/// Where each tensor stands then. The compiler drops those that are not used.
template <int tensors>
struct Offsets {
  i64 of[tensors]{};

  constexpr Offsets() = default;

  constexpr Offsets(const Nest<tensors>& nest, i64 number, bool flat = false) {
    const auto advance = [&](int dim, i64 count) {
      for (int i = 0; i < tensors; ++i) of[i] += count * nest.strides[dim][i];
    };
    for_each_digit(nest, number, advance, flat);
  }
};

}  // namespace strop::gpu
