// Reads a problem in the exact form that `to_json` gives it.
#pragma once

#include "runtime/json.hpp"
#include "strop/problem.hpp"

namespace strop::formats {

/// Validates as the operation's own struct does. An operation that this release lacks is `unsupported`.
Problem read_problem(const JsonNode& node);

}  // namespace strop::formats
