// Every operation, and the way from a description to a problem of any of them.
#pragma once

#include "problem/schema.hpp"

namespace strop::detail {

STROP_API std::span<const Schema* const> schemas();

/// An operation that this release lacks is `unsupported`.
STROP_API const Schema& schema_named(std::string_view operation);

STROP_API Problem make_problem(const Description& description);

/// The problem that has this key, with the default scalars.
STROP_API Problem problem_of_key(std::string_view key);

}  // namespace strop::detail
