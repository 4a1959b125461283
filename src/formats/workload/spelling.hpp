// Tells a misspelt name from one that is merely foreign.
#pragma once

#include <span>
#include <string>

namespace strop::formats {

/// The known name that `word` was probably meant to be, or empty.
std::string_view nearest_name(std::string_view word, std::span<const std::string_view> known);

/// A heading in lower case, with underscores.
std::string column_name(std::string_view heading);
bool is_known_column(std::string_view column);
/// The known column that an unknown one was probably meant to be, or empty.
std::string intended_column(const std::string& column);
/// The column of this name; throws if there is none.
std::string required_column(std::string_view name);

}  // namespace strop::formats
