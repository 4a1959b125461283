#pragma once

#include "formats/row.hpp"

namespace strop::formats {

/// For each row, the index of the largest in its bucket. Rows share one if their values in `columns` round up to the
/// same powers of two and they differ in nothing else, but for the strides that follow from those sizes. Without
/// columns, each row has its own.
std::vector<std::size_t> bucket_leaders(std::span<const Row> rows, std::span<const std::string> columns);

}  // namespace strop::formats
