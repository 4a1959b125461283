// The row of an operation whose schema gives its inputs' `sizes`. Its columns are those sizes, `dtype` and `out_dtype`,
// a flag for each optional operand, and its scalars.
#pragma once

#include "formats/cells.hpp"
#include "problem/schema.hpp"

namespace strop::formats {

inline bool has_schema_row(const detail::Schema& schema) { return !schema.operands.front().sizes.empty(); }

/// Those of all such operations, some of which may stand twice.
std::span<const std::string_view> schema_columns();

Problem read_schema_row(const detail::Schema& schema, Cells& cells);
void describe_schema_row(const Problem& problem, Cells& cells);

}  // namespace strop::formats
