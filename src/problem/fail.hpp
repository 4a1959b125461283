#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "strop/error.hpp"

namespace strop::detail {

template <class... Values>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Values...> format, Values&&... values) {
  throw Error(code, fmt::format(format, std::forward<Values>(values)...));
}

/// Refuses bad input.
template <class... Values>
[[noreturn]] void reject(fmt::format_string<Values...> format, Values&&... values) {
  fail(ErrorCode::invalid_argument, format, std::forward<Values>(values)...);
}

}  // namespace strop::detail
