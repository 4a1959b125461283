// An expression's tree, between its parser and its evaluation.
#pragma once

#include <set>

#include "search/expression.hpp"

namespace strop::detail {

// clang-format off
enum class Op {
  constant, name, list, index, choose, comprehension,
  either, both, negation, chain,
  equal, unequal, less, at_most, greater, at_least, in, not_in,
  bit_or, bit_xor, bit_and, shift_left, shift_right,
  add, subtract, multiply, divide, floor_divide, modulo, power, minus,
  range, to_list, min, max, abs, len, to_int, ceil, floor,
};
// clang-format on

/// The operands of `choose` are a condition and two values. Those of `comprehension` are the element, the list and
/// perhaps a condition. A `chain` has a value, then comparisons that each hold their right side alone.
struct Node {
  Op op = Op::constant;
  std::vector<Node> operands{};
  Value constant{};
  std::size_t slot = 0;  ///< Among the names: of a `name`, or of a comprehension's variable.
  int depth = 1;
};

struct SyntaxTree {
  std::string text;
  std::vector<std::string> names{};
  std::set<std::size_t> free{};  ///< The slots that are read outside a comprehension that binds them.
  Node root{};
};

SyntaxTree parse_expression(std::string_view text);

}  // namespace strop::detail
