// Any problem exactly, as JSON: its operation, operands, attributes and scalars.
#pragma once

#include "runtime/json.hpp"
#include "strop/problem.hpp"

namespace strop::formats {

inline constexpr std::string_view workload_format = "strop-workload";
inline constexpr int workload_version = 1;
/// How Strop starts a JSON workload, whose problems follow one to a line.
inline constexpr std::string_view workload_opening = R"({"format": "strop-workload", "version": 1, "problems": [)";

Json to_json(const Problem& problem);

/// Validates as the operation's own struct does. An operation that this release lacks is `unsupported`.
Problem read_problem(const Node& node);

/// The problem that has this key, with the default scalars.
Problem problem_of_key(std::string_view key);

}  // namespace strop::formats
