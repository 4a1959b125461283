// Integer helpers for host and device code alike.
#pragma once

namespace strop {

template <class Integer, class Other>
constexpr Integer ceil_div(Integer value, Other divisor) {
  return (value + static_cast<Integer>(divisor) - 1) / static_cast<Integer>(divisor);
}

template <class Integer, class Other>
constexpr Integer round_up(Integer value, Other multiple) {
  return ceil_div(value, multiple) * static_cast<Integer>(multiple);
}

template <class Number>
constexpr Number smaller(Number first, Number second) {
  return second < first ? second : first;
}

template <class Number>
constexpr Number larger(Number first, Number second) {
  return first < second ? second : first;
}

}  // namespace strop
