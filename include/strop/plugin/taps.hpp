// Which pixels an output of a pooling or a resizing reads, along one axis. This header includes only what device code
// can share.
#pragma once

namespace strop::plugin {

enum class Sampling { sliding, adaptive, nearest, linear };

/// Output `i` stands at `i * step + start`. Unless the window slides, that is in units of 1 / `divisor` of a pixel.
struct ResampleAxis {
  long long size = 1;
  long long outputs = 1;
  long long step = 1;
  long long start = 0;
  long long divisor = 1;  ///< Of a window that slides, the dilation.
  long long most_taps = 1;
  long long counted_end = 0;  ///< Where the padding ends, if an average counts it; else 0.
};

/// Pixels at even distances. An output's weight for a pixel is the product of those along its axes.
template <class Index, class Real>
struct Taps {
  Index first;  ///< It is in the image, even if there are none.
  Index count;
  Real first_weight;
  Real weight;  ///< Of each of the others.
};

constexpr long long tap_distance(Sampling sampling, const ResampleAxis& axis) {
  return sampling == Sampling::sliding ? axis.divisor : 1;
}

/// `divide` gives the quotient of a number that is not negative by the axis's divisor.
template <class Real, class Index, class Divide>
constexpr Taps<Index, Real> taps_of(Sampling sampling, const ResampleAxis& axis, Index output, Divide divide) {
  const auto size = static_cast<Index>(axis.size);
  const auto divisor = static_cast<Index>(axis.divisor);
  const Index place = output * static_cast<Index>(axis.step) + static_cast<Index>(axis.start);
  if (sampling == Sampling::nearest) return {divide(place), 1, 1, 1};
  if (sampling == Sampling::linear) {
    const Index first = divide(place < 0 ? 0 : place);
    const Index beyond = place - first * divisor;
    if (beyond <= 0 || first + 1 == size) return {first, 1, 1, 0};
    const Real unit = 1 / static_cast<Real>(divisor);
    return {first, 2, static_cast<Real>(divisor - beyond) * unit, static_cast<Real>(beyond) * unit};
  }
  const auto evenly = [](Index first, Index count, Index counted) -> Taps<Index, Real> {
    const Real share = 1 / static_cast<Real>(counted < 1 ? 1 : counted);
    return {first, count, share, share};
  };
  if (sampling == Sampling::adaptive) {
    const Index count = divide(place + static_cast<Index>(axis.step) + divisor - 1) - divide(place);
    return evenly(divide(place), count, count);
  }
  const auto taps_before = [&](long long end) {
    const Index room = static_cast<Index>(end) - place;
    const Index count = divide((room < 0 ? 0 : room) + divisor - 1);
    return count < static_cast<Index>(axis.most_taps) ? count : static_cast<Index>(axis.most_taps);
  };
  const Index skipped = taps_before(0);
  const Index count = taps_before(size) - skipped;
  return evenly(count != 0 ? place + skipped * divisor : 0, count,
                axis.counted_end != 0 ? taps_before(axis.counted_end) : count);
}

template <class Real>
constexpr Taps<long long, Real> taps_of(Sampling sampling, const ResampleAxis& axis, long long output) {
  return taps_of<Real>(sampling, axis, output, [&](long long number) { return number / axis.divisor; });
}

}  // namespace strop::plugin
