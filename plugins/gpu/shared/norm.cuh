// The statistics of a norm, which threads gather and merge, and the way from there to the output. Squares are taken
// around a mean that is already known, so nothing cancels, and the mean of equal values is exactly that value.
#pragma once

#include "gpu/device/operands.cuh"
#include "gpu/device/tile.cuh"
#include "gpu/shared/norm_spec.hpp"

namespace strop::gpu {

constexpr NormFormula formula = spec.formula;
inline constexpr bool exponential = formula.kind >= NormKind::softmax;
inline constexpr float lowest = -0x1.fffffep127F;  // A maximum stays finite, so that a masked value less it is no NaN.

using Inputs = Operands<spec.formula.before, formula.vector, formula.repeating>;
using Tail = Operands<spec.formula.after, formula.vector, formula.repeating>;

__forceinline__ float decay(float value, float top) { return isa::fast_exp2((value - top) * 1.44269504F); }

/// Of the first `count` of at most `most` values, of which there is at least one.
template <int most, class Value>
__forceinline__ Partial statistic_of(Value value, int count = most) {
  const auto each = [&](auto visit) {
#pragma unroll
    for (int i = 0; i < most; ++i) {
      if (i < count) visit(value(i));
    }
  };
  Partial own{static_cast<float>(count), exponential ? lowest : 0, 0};
  if constexpr (exponential) {
    each([&](float x) { own.centre = fmaxf(own.centre, x); });
    each([&](float x) { own.spread += decay(x, own.centre); });
    return own;
  }
  if constexpr (formula.kind == NormKind::standard) {
    each([&](float x) { own.centre += x - value(0); });
    own.centre = fmaf(own.centre, isa::fast_reciprocal(own.count), value(0));
  }
  each([&](float x) { own.spread = fmaf(x - own.centre, x - own.centre, own.spread); });
  return own;
}

template <bool long_run>
struct Running {
  using Real = typename Choose<long_run, double, float>::Type;

  Real count = 0, centre = exponential ? lowest : 0, spread = 0;

  __forceinline__ void merge(const Partial& other) {
    if constexpr (exponential) {
      const float top = fmaxf(static_cast<float>(centre), other.centre);
      spread = spread * decay(static_cast<float>(centre), top) + other.spread * decay(other.centre, top);
      centre = top;
    } else if constexpr (formula.kind == NormKind::standard) {
      const float share = count == 0 ? 1 : other.count * isa::fast_reciprocal(static_cast<float>(count + other.count));
      const Real distance = other.centre - centre;
      spread += distance * count * share * distance + other.spread;
      centre += distance * share;
      count += other.count;
    } else {
      spread += other.spread;
    }
  }

  __forceinline__ operator Partial() const {
    return {static_cast<float>(count), static_cast<float>(centre), static_cast<float>(spread)};
  }
};

/// Merges groups of neighbouring lanes. The whole warp calls it.
template <int lanes>
__forceinline__ Partial across_lanes(const Partial& own) {
  Partial all = own;
  float spread = own.spread;
  if constexpr (lanes > 1 && exponential) {
    all.centre = reduce_lanes<lanes>(own.centre, [](float one, float other) { return fmaxf(one, other); });
    spread *= decay(own.centre, all.centre);
  } else if constexpr (lanes > 1 && formula.kind == NormKind::standard) {
    const float pivot = isa::shuffle(own.centre, lane() / lanes * lanes);
    all.count = reduce_lanes<lanes>(own.count);
    all.centre =
        fmaf(reduce_lanes<lanes>(own.count * (own.centre - pivot)), isa::fast_reciprocal(fmaxf(all.count, 1)), pivot);
    spread = fmaf(own.count * (own.centre - all.centre), own.centre - all.centre, spread);
  }
  all.spread = reduce_lanes<lanes>(spread);
  return all;
}

/// The same for teams of any size, with a place in `shared` for each warp. The whole block calls it.
template <int team>
__forceinline__ Partial across_team(const Partial& own, Partial* shared) {
  const Partial warps_own = across_lanes<smaller(team, warp_size)>(own);
  if constexpr (team > warp_size) {
    constexpr int warps = team / warp_size;
    __syncthreads();
    if (lane() == 0) shared[threadIdx.x / warp_size] = warps_own;
    __syncthreads();
    return across_lanes<warps>(shared[threadIdx.x / team * warps + lane() % warps]);
  }
  return warps_own;
}

/// A member's share of the parts of a set that `gather_statistics` has left.
template <int team>
__forceinline__ Partial merged_parts(const NormData& data, i64 set, int parts) {
  Running<false> own;
#pragma unroll 4
  for (int part = threadIdx.x % team; part < parts; part += team)
    own.merge(static_cast<const Partial*>(data.partials)[set * parts + part]);
  return own;
}

struct Normaliser {
  float centre, factor;

  /// `share` is one over the size of the set.
  static __forceinline__ Normaliser of(const Partial& set, float share, float eps) {
    if constexpr (formula.kind == NormKind::log_softmax) return {set.centre, -logf(set.spread)};
    return {set.centre, isa::fast_quotient(1, exponential ? set.spread : isa::fast_root(fmaf(set.spread, share, eps)))};
  }

  __forceinline__ float operator()(float x) const {
    if constexpr (formula.kind == NormKind::rms) return x * factor;
    if constexpr (formula.kind == NormKind::standard) return (x - centre) * factor;
    if constexpr (formula.kind == NormKind::softmax) return decay(x, centre) * factor;
    if constexpr (formula.kind == NormKind::log_softmax) return x - centre + factor;
  }
};

/// Gives a vector of y, and writes that of the sum. `normaliser_of` takes a neighbour's number, and `index_of` a
/// tensor's.
template <class NormaliserOf, class IndexOf>
__forceinline__ void compute_vector(float (&results)[formula.vector], const NormData& data, const Inputs& inputs,
                                    const Tail& tail, NormaliserOf normaliser_of, IndexOf index_of) {
  float sums[formula.vector];
#pragma unroll
  for (int i = 0; i < formula.vector; ++i) {
    sums[i] = inputs(i, 0, data.scalars);
    results[i] = tail(i, normaliser_of(i)(sums[i]), data.scalars);
  }
  if constexpr (formula.has_sum) store_whole<formula.sum>(data.tensors[norm_sum], index_of(norm_sum), sums);
}

/// Writes a vector of each output.
template <class NormaliserOf, class IndexOf>
__forceinline__ void finish(const NormData& data, const Inputs& inputs, const Tail& tail, NormaliserOf normaliser_of,
                            IndexOf index_of) {
  float results[formula.vector];
  compute_vector(results, data, inputs, tail, normaliser_of, index_of);
  store_whole<formula.y>(data.tensors[norm_y], index_of(norm_y), results);
}

}  // namespace strop::gpu
