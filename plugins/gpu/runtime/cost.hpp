// Arithmetic that the families' cost models share.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "common/contraction.hpp"

/// Defines a struct of a cost model's constants, all of them positive doubles. bench/fit.cpp finds it by its name,
/// varies it in memory, and writes the best values back.
#define STROP_FITTED(Type, name) [[gnu::visibility("default")]] Type name asm(#name)

namespace strop::gpu {

inline double real(std::integral auto value) { return static_cast<double>(value); }

/// The time of activities that overlap, though never perfectly: somewhat more than the longest.
template <class... Times>
double smooth_max(Times... times) {
  return std::sqrt(std::sqrt(((times * times * times * times) + ...)));
}

/// The same where they overlap almost perfectly.
inline double sharp_max(double first, double second) { return std::sqrt(smooth_max(first * first, second * second)); }

/// The factor by which barriers slow a multiprocessor. While one of its blocks waits, only the others can fill the gap.
inline double barrier_cost(double resident_blocks) { return 0.9 + 0.3 / resident_blocks; }

/// The steps of a program that need the special-function units.
inline int slow_steps(const plugin::Program& program) {
  using enum plugin::Op;
  constexpr std::array slow{sqrt, exp, log, tanh, erf, sin, cos, sigmoid, silu, gelu, gelu_tanh, divide, power};
  return static_cast<int>(std::count_if(program.steps, program.steps + program.size, [&](const plugin::Step& step) {
    return std::ranges::count(slow, step.op) != 0;
  }));
}

/// Of a tensor's elements that differ in address, up to `most` of them.
inline double distinct_bytes(const Tensor& tensor, double most = HUGE_VAL) {
  double count = 1;
  for (std::size_t dim = 0; dim < tensor.shape.size(); ++dim)
    count *= tensor.strides[dim] == 0 ? 1 : real(tensor.shape[dim]);
  return std::min(count, most) * size_of(tensor.dtype);
}

/// Roughly what crosses the memory bus.
inline double tensor_bytes(const Contraction& problem) {
  const double gathered = real(problem.batches() * problem.m()) * real(problem.k());
  return distinct_bytes(problem.a, gathered) + distinct_bytes(problem.b) + distinct_bytes(problem.out) +
         (problem.epilogue.addend ? distinct_bytes(*problem.epilogue.addend) : 0);
}

}  // namespace strop::gpu
