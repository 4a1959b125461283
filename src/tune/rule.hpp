// What a kernel is held to: the problem that its reference solves, and how far from that it may be.
#pragma once

#include "strop/plugin/tolerance.hpp"
#include "strop/problem.hpp"

namespace strop::detail {

/// The same problem with its output in f32, and one more output of the same layout, `magnitude`.
Problem reference_problem(const Problem& problem);

/// |error| <= one ulp of the output + 2^-18 * magnitude (2^-9 for TF32) + an allowance for the activation.
plugin::Tolerance tolerance_of(const Problem& problem);

}  // namespace strop::detail
