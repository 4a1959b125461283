#pragma once

#include <functional>

#include "strop/problem.hpp"

namespace strop::detail {

/// The same problem with smaller sizes, but with the same types, orders in memory and attributes. It goes on until a
/// CPU's reference would take a few hundredths of a second, or `allows` turns down every further step.
STROP_API Problem shrunk(Problem problem, const std::function<bool(const Problem&)>& allows);

}  // namespace strop::detail
