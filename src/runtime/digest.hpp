#pragma once

#include <string>
#include <string_view>

namespace strop::detail {

/// 16 hexadecimal digits that stand for some bytes in the database.
std::string digest(std::string_view bytes);

}  // namespace strop::detail
