// The row of an operation whose schema gives its inputs' `sizes`. Its columns are those sizes, `dtype` and `out_dtype`,
// a flag for each optional operand, its attributes and its scalars. What a convolution has too is spelt as there.
#pragma once

#include "formats/cells.hpp"
#include "problem/schema.hpp"

namespace strop::formats {

inline bool has_schema_row(const detail::Schema& schema) { return !schema.operands.front().sizes.empty(); }

/// Those that only such operations have.
std::span<const std::string_view> schema_columns();

/// A column of the user's own, such as a weight, may have the name of one that only another operation reads.
void excuse_schema_columns(Cells& cells);

Problem read_schema_row(const detail::Schema& schema, Cells& cells);
void describe_schema_row(const Problem& problem, Cells& cells);

}  // namespace strop::formats
