// A problem's key, such as `gemm a=f16[2,3|3,1]@16c ... activation=relu`. `Problem::key` writes it.
#pragma once

#include "problem/description.hpp"

namespace strop::detail {

/// A key has no scalars, and does not say which operands are outputs.
STROP_API Description parse_key(std::string_view key);

}  // namespace strop::detail
