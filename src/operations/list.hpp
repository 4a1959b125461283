// Every operation, and the way from a description to a problem of any of them.
#pragma once

#include "problem/schema.hpp"

namespace strop::detail {

STROP_API std::span<const Schema* const> schemas();

/// An operation that this release lacks is `unsupported`.
STROP_API const Schema& schema_named(std::string_view operation);

/// Also gives `description` explicit strides, and the outputs that it left out, in the shapes that a caller sees.
STROP_API Problem complete(Description& description);

inline Problem make_problem(Description description) { return complete(description); }
inline Problem make_problem(const Typed auto& typed) { return make_problem(Description::of(Front(typed))); }

/// The first output, given or inferred.
Tensor output_of(const Front& front);

/// The problem that has this key, with the default scalars.
STROP_API Problem problem_of_key(std::string_view key);

}  // namespace strop::detail
