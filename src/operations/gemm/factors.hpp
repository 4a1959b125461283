// What the GEMMs share: the types of their factors, and that of the output.
#pragma once

#include "problem/builder.hpp"

namespace strop::detail {

constexpr OperandSchema scale_operand(std::string_view name) {
  return {.name = name, .optional = true, .domain = Domain::scale};
}

constexpr OperandSchema zero_operand(std::string_view name) {
  return {.name = name, .optional = true, .any_type = true, .domain = Domain::bounded};
}

/// Their types, and that the rows of b give this depth.
void check_factors(const ProblemBuilder& problem, std::int64_t depth, std::int64_t b_rows);

/// `d`, as it is given, or with the type that the attribute `to` names, or inferred. `bare`: nothing is added to the
/// product, and it has no alpha.
Tensor product_output(ProblemBuilder& problem, Dims shape, bool bare);

double product_flops(const Problem& problem);

/// Of a zero point, or of the indices of rows.
std::pair<std::int64_t, std::int64_t> factor_bounds(const Problem& problem, std::string_view input);

}  // namespace strop::detail
