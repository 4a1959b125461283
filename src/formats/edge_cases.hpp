#pragma once

#include "formats/row.hpp"

namespace strop::formats {

/// Small, awkward problems, which between them reach every operation and every family. Some come again with each
/// operand one element off its alignment.
std::vector<Row> edge_cases();

}  // namespace strop::formats
