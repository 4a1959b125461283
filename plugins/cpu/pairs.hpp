// A product in bf16 whose neighbouring channels go in pairs. A pair of A is moved as one f32, so all that follows sees
// a product of half the depth.
#pragma once

#include "common/contraction.hpp"

namespace strop::cpu {

inline bool has_pairs(const Contraction& problem) {
  const auto is_odd = [](std::int64_t value) { return value % 2 != 0; };
  return problem.a.dtype == bf16 && problem.b.dtype == bf16 && !problem.a_scale && problem.flops() != 0 &&
         problem.depth.back().a == 1 && !is_odd(problem.depth.back().size) && problem.a.alignment >= 4 &&
         std::ranges::count_if(problem.a.strides, is_odd) == 1;
}

/// B keeps its type, and a step of the depth passes over two of its elements.
inline Contraction in_pairs(Contraction problem) {
  problem.a.dtype = f32;
  for (std::vector<Axis>* axes : {&problem.batch, &problem.rows, &problem.depth}) {
    for (Axis& axis : *axes) axis.a /= 2;
  }
  Axis& channels = problem.depth.back();
  channels = {channels.size / 2, 1, 2 * channels.b};
  return problem;
}

}  // namespace strop::cpu
