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

/// Where each tensor stands after `number` steps. The compiler drops those that are not used.
template <int tensors>
struct Offsets {
  i64 of[tensors]{};

  constexpr Offsets() = default;

  /// `flat`: the kernel knows that there is one loop.
  constexpr Offsets(const Nest<tensors>& nest, i64 number, bool flat = false) {
    const auto advance = [&](int dim, i64 count) {
      for (int i = 0; i < tensors; ++i) of[i] += count * nest.strides[dim][i];
    };
#ifdef __CUDACC__
#pragma unroll 1
#endif
    for (int dim = 0; !flat && dim < nest.rank - 1; ++dim) {
      const i64 rest = nest.total <= 0x7fffffff ? nest.divisors[dim].divide(static_cast<int>(number)).quotient
                                                : number / nest.sizes[dim];
      advance(dim, number - rest * nest.sizes[dim]);
      number = rest;
    }
    advance(flat ? 0 : nest.rank - 1, number);
  }
};

}  // namespace strop::gpu
