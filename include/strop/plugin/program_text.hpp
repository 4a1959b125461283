// A program as the attribute `program` spells it: `multiply($0,arg0);add($1,0.5)`. `$0` is the input, `$n` the result
// of the nth call, and `argn` the tensor of that name.
#pragma once

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <string>
#include <vector>

#include "strop/error.hpp"
#include "strop/names.hpp"
#include "strop/plugin/program.hpp"

namespace strop::plugin {

/// Leaves have none, and a cast to integers is named after its type, as in `to_i32`.
inline constexpr auto op_names = std::to_array<std::string_view>(
    {"",          "",           "",           "",         "",          "identity", "negate",       "abs",
     "sqrt",      "exp",        "log",        "tanh",     "erf",       "sin",      "cos",          "to_f32",
     "to_f16",    "to_bf16",    "relu",       "relu6",    "hardswish", "sigmoid",  "silu",         "gelu",
     "gelu_tanh", "leaky_relu", "add",        "subtract", "multiply",  "divide",   "power",        "minimum",
     "maximum",   "less",       "less_equal", "equal",    "select",    "",         "floor_divide", "remainder"});
static_assert(op_names.size() == static_cast<std::size_t>(Op::remainder) + 1);

inline constexpr std::array<std::string_view, Program::most_operands> program_operand_names{"arg0", "arg1", "arg2",
                                                                                            "arg3", "arg4", "arg5"};

inline std::string to_string(const Program& program) {
  std::array<std::string, Program::most_steps> words{"$0"};
  std::string text;
  for (int i = 1, calls = 0; i < program.size; ++i) {
    const auto& [op, a, b, c, value, type] = program.steps[i];
    if (op == Op::operand) {
      words[i] = program_operand_names.at(value);
    } else if (op == Op::constant) {
      std::array<char, 32> digits{};
      words[i].assign(digits.data(), std::to_chars(digits.begin(), digits.end(), std::bit_cast<float>(value)).ptr);
    } else {
      text.append(calls == 0 ? "" : ";").append(detail::name_in(op_names, op));
      if (op == Op::to_integer) text.append("to_").append(name_of(type));
      text.append("(").append(words[a]);
      if (arity(op) > 1) text.append(",").append(words[b]);
      if (arity(op) > 2) text.append(",").append(words[c]);
      text.append(")");
      words[i].append("$").append(std::to_string(++calls));
    }
  }
  return text;
}

class ProgramParser {
 public:
  /// Spaces do not count. Throws `invalid_argument`.
  static Program parse(std::string text) {
    std::erase(text, ' ');
    ProgramParser parser;
    for (std::string_view rest = text; !rest.empty();) parser.read_call(take_until(rest, ';'));
    return parser.program_;
  }

 private:
  static std::string_view take_until(std::string_view& rest, char end) {
    const std::string_view part = rest.substr(0, rest.find(end));
    rest.remove_prefix(std::min(rest.size(), part.size() + 1));
    return part;
  }

  [[noreturn]] static void refuse(std::string_view part, const std::string& fault) {
    throw Error(ErrorCode::invalid_argument, "in its program, '" + std::string(part.substr(0, 100)) + "' " + fault);
  }

  template <class Number>
  static bool read_number(std::string_view word, Number& number) {
    const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
    return error == std::errc() && end == word.end();
  }

  void read_call(std::string_view call) {
    std::string_view rest = call;
    const std::string_view name = take_until(rest, '(');
    const DType type = name.starts_with("to_") ? parse_dtype(name.substr(3)).value_or(f32) : f32;
    const std::optional<Op> op = is_integer_type(type) ? Op::to_integer : detail::value_in<Op>(op_names, name);
    if (!op || arity(*op) == 0 || !rest.ends_with(')')) refuse(call, "is no call of a known step");
    if (std::ranges::count(rest, ',') + 1 != arity(*op))
      refuse(call, "needs " + std::to_string(arity(*op)) + " values");
    rest.remove_suffix(1);
    std::array<int, 3> values{};
    for (int at = 0; at < arity(*op); ++at) values[at] = read_value(take_until(rest, ','));
    results_.push_back(op == Op::to_integer ? program_.to_integer(values[0], type)
                                            : program_.apply(*op, values[0], values[1], values[2]));
    if (program_.size > Program::most_given)
      refuse(call, "exceeds the limit of " + std::to_string(Program::most_given) + " steps and values");
  }

  int read_value(std::string_view word) {
    if (const auto operand = detail::value_in<unsigned>(program_operand_names, word)) {
      int& step = operands_[*operand];
      return step != 0 ? step : step = program_.leaf(Op::operand, *operand);
    }
    if (std::size_t call = 0; word.starts_with('$') && read_number(word.substr(1), call) && call < results_.size())
      return results_[call];
    if (float value = 0; read_number(word, value) && !std::isnan(value)) return program_.constant(value);
    refuse(word, "is no earlier result, operand or number");
  }

  Program program_;
  std::vector<int> results_{0};
  std::array<int, Program::most_operands> operands_{};
};

}  // namespace strop::plugin
