// What a problem holds.
#pragma once

#include <algorithm>

#include "problem/schema.hpp"

namespace strop::detail {

inline constexpr std::size_t max_operands = 16;
inline constexpr std::size_t max_scalars = 16;

struct ProblemData {
  const Schema* schema = nullptr;
  std::vector<Operand> operands;
  std::vector<Attribute> attributes;
  std::vector<Scalar> scalars;
  std::size_t hash = 0;

  const Attribute* attribute(std::string_view name) const {
    const auto found = std::ranges::find(attributes, name, &Attribute::name);
    return found == attributes.end() ? nullptr : &*found;
  }
};

struct ProblemHash {
  std::size_t operator()(const Problem& problem) const { return problem.data().hash; }
};

/// Hashes `data` and makes it a problem.
Problem seal(std::shared_ptr<ProblemData> data);

/// That of the schema, unless the problem's program takes a root, a power or the logarithm of the input, or
/// divides by it.
Domain domain_of(const Problem& problem, std::string_view input);

}  // namespace strop::detail
