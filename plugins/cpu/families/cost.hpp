// The terms of the families' estimates, in cycles of a core with two vector multipliers and two load ports.
#pragma once

#include <algorithm>

#include "cpu/machine.hpp"

namespace strop::cpu::cost {

constexpr double real(std::int64_t count) { return static_cast<double>(count); }

/// Any run: the checks of its arguments, and code that is not in cache.
inline constexpr double run_us = 1;

/// To set up a job, a call of a kernel or a copy, and to start and join the threads.
inline constexpr double job = 250;
inline constexpr double call = 80;
inline constexpr double fork = 3000;

/// Cores differ in speed, so the last job ends later than the others by about this share of its length.
inline constexpr double straggling = 0.12;

/// A step of a loop. The instructions beside the multiplications matter a little even where they could hide.
inline double step(double multiplications, double loads, double others) {
  constexpr double latency = 4;
  return std::max({multiplications / 2, loads / 2, latency}) + 0.08 * (loads + others);
}

/// What the prefetchers cannot hide of bringing f32 values in from beyond L2.
inline double fetch(double values) { return values / 16; }

/// Whether these many f32 values outlast the other traffic through L2.
inline bool stays_cached(const Machine& machine, double values) {
  return values * sizeof(float) <= real(machine.l2_bytes) / 2;
}

/// A copy whose inner loop is contiguous on both sides, or only when transposed.
inline double copying(const Simd& simd, double values, bool straight) {
  return values / simd.lanes * (straight ? 2.5 : 8);
}

}  // namespace strop::cpu::cost
