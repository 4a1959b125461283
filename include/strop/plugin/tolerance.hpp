// The rule by which a kernel's output is held against the reference's. It includes only what device code can share.
#pragma once

#include "strop/types.hpp"

namespace strop::plugin {

/// What is allowed beyond one ulp of the output.
struct Tolerance {
  float per_magnitude;
  float absolute;
};

/// The distance between neighbouring values of `dtype` around `value`, which is not negative.
constexpr double ulp(DType dtype, double value) {
  double power = info_of(dtype).smallest;
  for (int step = 128; step > 0; step /= 2) {
    double factor = 2;
    for (int bits = 1; bits < step; bits *= 2) factor *= factor;
    if (power * factor <= value) power *= factor;
  }
  return power / static_cast<double>(1ULL << (info_of(dtype).precision - 1));
}

constexpr double largest_finite(DType dtype) { return info_of(dtype).largest; }

/// `magnitude` is the sum of the absolute values of the terms behind `expected`.
constexpr bool within_tolerance(DType dtype, double actual, double expected, double magnitude, Tolerance tolerance) {
  if (actual == expected) return true;
  if (expected != expected || actual != actual) return expected != expected && actual != actual;
  const double size = expected < 0 ? -expected : expected;
  if (size > largest_finite(f32)) return false;
  const double scaled = magnitude <= largest_finite(f32) ? tolerance.per_magnitude * magnitude : 0;
  const double allowed = ulp(dtype, size) + scaled + tolerance.absolute;
  if (actual > largest_finite(dtype)) return expected + allowed > largest_finite(dtype);
  if (actual < -largest_finite(dtype)) return expected - allowed < -largest_finite(dtype);
  return actual - expected <= allowed && expected - actual <= allowed;
}

}  // namespace strop::plugin
