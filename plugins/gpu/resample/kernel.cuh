// Each thread takes a vector of channels at some neighbouring columns. It loads all their taps, for which the cache
// serves the threads around it, and then stores the results.
#include "gpu/device/operands.cuh"

namespace strop::gpu {

using Index = Choose<spec.huge, i64, int>::Type;
using Real = Choose<spec.long_run, double, float>::Type;
using Taps = plugin::Taps<Index, float>;

__forceinline__ Index quotient(Index number, const Divisor& divisor, i64 value) {
  return spec.huge ? number / value : divisor.divide(static_cast<int>(number)).quotient;
}

template <int axis>
__forceinline__ Taps taps_at(const ResampleParams& p, Index output) {
  if constexpr (axis < 3 - spec.rank) return {0, 1, 1, 1};
  return plugin::taps_of<float>(spec.sampling, p.axes[axis], output, [&](Index number) {
    return quotient(number, p.axis_divisors[axis], p.axes[axis].divisor);
  });
}

/// Calls `visit(offset, weight, counts)` for each tap. Where their number is fixed, one that does not count has the
/// first one's address, so that no load waits for a branch.
template <int axis, int most, class Visit>
__forceinline__ void for_each_tap(const ResampleParams& p, const Taps& taps, Visit visit) {
  const auto stride = static_cast<Index>(p.x_strides[axis + 2]);
  const auto distance = static_cast<Index>(tap_distance(spec.sampling, p.axes[axis]));
  if constexpr (most == 0) {
#pragma unroll(axis == 2 ? 4 : 1)
    for (Index tap = 0; tap < taps.count; ++tap)
      visit((taps.first + tap * distance) * stride, tap == 0 ? taps.first_weight : taps.weight, true);
  } else {
#pragma unroll
    for (int tap = 0; tap < most; ++tap) {
      const bool counts = tap < taps.count;
      visit((taps.first + (counts ? tap * distance : 0)) * stride, tap == 0 ? taps.first_weight : taps.weight, counts);
    }
  }
}

extern "C" __global__ void __launch_bounds__(spec.threads) resample(ResampleParams const __grid_constant__ p) {
  isa::await_earlier_grids();
  for (i64 thread = i64{blockIdx.x} * spec.threads + threadIdx.x; thread < p.total;
       thread += i64{gridDim.x} * spec.threads) {
    Index at[5] = {static_cast<Index>(thread)};
    const auto split_off = [&](int dim) {
      const Index rest = quotient(at[0], p.divisors[dim], p.sizes[dim]);
      at[dim] = at[0] - rest * static_cast<Index>(p.sizes[dim]);
      at[0] = rest;
    };
    if constexpr (spec.channels_last) split_off(1);
#pragma unroll
    for (int dim = 4; dim > 4 - spec.rank; --dim) split_off(dim);
    if constexpr (!spec.channels_last) split_off(1);
    at[1] *= spec.vector, at[4] *= spec.columns;

    const Index origin = at[0] * static_cast<Index>(p.x_strides[0]) + at[1] * static_cast<Index>(p.x_strides[1]);
    const auto last_column = static_cast<Index>(p.axes[2].outputs - 1);
    const Taps deep = taps_at<0>(p, at[2]), high = taps_at<1>(p, at[3]);
    float results[spec.columns][spec.vector];
#pragma unroll
    for (int column = 0; column < spec.columns; ++column) {
      const Taps wide = taps_at<2>(p, smaller(at[4] + column, last_column));
      Real own[spec.vector];
#pragma unroll
      for (Real& each : own) each = __uint_as_float(spec.largest ? 0xff800000 : 0x80000000);
      for_each_tap<0, spec.deep>(p, deep, [&](Index plane, float plane_weight, bool in_depth) {
        for_each_tap<1, spec.high>(p, high, [&](Index row, float row_weight, bool in_height) {
          for_each_tap<2, spec.wide>(p, wide, [&](Index pixel, float weight, bool in_width) {
            Held<spec.vector> held;
            held.fetch<spec.x>(p.x, origin + plane + row + pixel);
#pragma unroll
            for (int i = 0; i < spec.vector; ++i) {
              const float x = held.at<spec.x>(i);
              if (in_depth && in_height && in_width)
                own[i] = spec.largest ? isa::maximum(static_cast<float>(own[i]), x)
                                      : own[i] + plane_weight * row_weight * weight * x;
            }
          });
        });
      });
#pragma unroll
      for (int i = 0; i < spec.vector; ++i) results[column][i] = static_cast<float>(own[i]);
    }

    Index to = 0;
#pragma unroll
    for (int dim = 0; dim < 5; ++dim) to += at[dim] * static_cast<Index>(p.y_strides[dim]);
#pragma unroll
    for (int column = 0; column < spec.columns; ++column) {
      if (at[4] + column <= last_column)
        store_whole<spec.y>(p.y, to + column * static_cast<Index>(p.y_strides[4]), results[column]);
    }
  }
}

}  // namespace strop::gpu
