#include "search/expression.hpp"

#include <cmath>
#include <compare>

#include "problem/fail.hpp"
#include "search/syntax.hpp"

// NOLINTBEGIN(misc-no-recursion): `deepest_expression` bounds it.
namespace strop::detail {
namespace {

using List = Value::List;

[[noreturn]] void overflow() { reject("a result does not fit 64 bits"); }

std::int64_t product(std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(left, right, &result)) overflow();
  return result;
}

std::int64_t power(std::int64_t base, std::int64_t exponent) {
  std::int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 != 0) result = product(result, base);
    if (exponent > 1) base = product(base, base);
  }
  return result;
}

/// Python rounds a quotient down, so that the remainder has the divisor's sign.
std::int64_t integer_arithmetic(Op op, std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  const auto rounds_up = [&] { return left % right != 0 && (left < 0) != (right < 0); };
  if ((op == Op::shift_left || op == Op::shift_right) && right < 0) reject("a shift is negative");
  switch (op) {
    case Op::add:
      if (__builtin_add_overflow(left, right, &result)) overflow();
      return result;
    case Op::subtract:
      if (__builtin_sub_overflow(left, right, &result)) overflow();
      return result;
    case Op::multiply: return product(left, right);
    case Op::floor_divide: return right == -1 ? product(left, -1) : left / right - (rounds_up() ? 1 : 0);
    case Op::modulo: return right == -1 ? 0 : left % right + (rounds_up() ? right : 0);
    case Op::power: return power(left, right);
    case Op::shift_left: return product(left, power(2, right));
    case Op::shift_right: return left >> std::min<std::int64_t>(right, 63);
    case Op::bit_or: return left | right;
    case Op::bit_xor: return left ^ right;
    default: return left & right;
  }
}

double real_arithmetic(Op op, double left, double right) {
  const auto remainder = [&] {
    const double rest = std::fmod(left, right);
    return rest != 0 && (rest < 0) != (right < 0) ? rest + right : rest;
  };
  switch (op) {
    case Op::add: return left + right;
    case Op::subtract: return left - right;
    case Op::multiply: return left * right;
    case Op::divide: return left / right;
    case Op::floor_divide: return std::round((left - remainder()) / right);
    case Op::modulo: return remainder();
    case Op::power: return std::pow(left, right);
    default: reject("bitwise operators take integers alone");
  }
}

Value arithmetic(Op op, const Value& left, const Value& right) {
  if ((op == Op::divide || op == Op::floor_divide || op == Op::modulo) && right.number() == 0) {
    reject("it divides by zero");
  }
  if (left.is_integer() && right.is_integer() && op != Op::divide && (op != Op::power || right.integer() >= 0)) {
    return Value(integer_arithmetic(op, left.integer(), right.integer()));
  }
  const double result = real_arithmetic(op, left.number(), right.number());
  if (!std::isfinite(result)) reject("a result is not a finite number");
  return Value(result);
}

std::partial_ordering order(const Value& left, const Value& right) {
  if (left.is_integer() && right.is_integer()) return left.integer() <=> right.integer();
  if (left.is_text()) return left.text() <=> right.text();
  return left.wide() <=> right.wide();
}

const Value& element(const List& list, std::int64_t index) {
  if (index >= std::ssize(list) || index < -std::ssize(list)) {
    reject("the index {} is outside a list of {}", index, list.size());
  }
  return list[index < 0 ? index + std::ssize(list) : index];
}

/// One evaluation, which counts its steps so that no input can keep it busy.
class Evaluation {
 public:
  explicit Evaluation(Expression::Frame& frame) : frame_(frame) {}

  Value of(const Node& node) {
    step();
    const std::vector<Node>& operands = node.operands;
    switch (node.op) {
      case Op::constant: return node.constant;
      case Op::name: return *frame_[node.slot];
      case Op::list: return Value(all(operands));
      case Op::choose: return of(operands[of(operands[0]).truth() ? 1 : 2]);
      case Op::comprehension: return comprehension(node);
      case Op::either: return first_that_is(true, operands);
      case Op::both: return first_that_is(false, operands);
      case Op::chain: return Value::of(chain(operands));
      case Op::range: return range(all(operands));
      case Op::min:
      case Op::max: return extreme(node.op, all(operands));
      default: break;
    }
    const Value first = of(operands[0]);
    return operands.size() == 1 ? unary(node.op, first) : binary(node.op, first, of(operands[1]));
  }

 private:
  void step() {
    if (++steps_ > most_expression_steps) reject("it takes more than the limit of {} steps", most_expression_steps);
  }

  void append(List& list, Value value) {
    step();
    if (list.size() == longest_list) reject("a list is longer than the limit of {}", longest_list);
    list.push_back(std::move(value));
  }

  List all(const std::vector<Node>& operands) {
    List values;
    for (const Node& operand : operands) append(values, of(operand));
    return values;
  }

  static Value unary(Op op, const Value& value) {
    const auto rounded = [&](double real) { return value.is_integer() ? value : Value(Value(real).integer()); };
    switch (op) {
      case Op::negation: return Value::of(!value.truth());
      case Op::minus: return arithmetic(Op::subtract, Value(), value);
      case Op::abs: return value.number() < 0 ? unary(Op::minus, value) : value;
      case Op::len: return Value(std::int64_t{std::ssize(value.list())});
      case Op::to_int: return rounded(std::trunc(value.number()));
      case Op::ceil: return rounded(std::ceil(value.number()));
      case Op::floor: return rounded(std::floor(value.number()));
      default: return value.list().empty() ? Value(List{}) : value;
    }
  }

  Value binary(Op op, const Value& left, const Value& right) {
    if (op == Op::index) return element(left.list(), right.integer());
    if (op != Op::add || !left.is_list()) return arithmetic(op, left, right);
    List joined;
    for (const Value* part : {&left, &right}) {
      for (const Value& value : part->list()) append(joined, value);
    }
    return Value(std::move(joined));
  }

  Value first_that_is(bool truth, const std::vector<Node>& operands) {
    Value value;
    for (const Node& operand : operands) {
      value = of(operand);
      if (value.truth() == truth) break;
    }
    return value;
  }

  bool equal(const Value& left, const Value& right) {
    step();
    if (left.is_list() && right.is_list()) {
      return std::ranges::equal(left.list(), right.list(),
                                [this](const Value& a, const Value& b) { return equal(a, b); });
    }
    const bool alike = (left.is_number() && right.is_number()) || (left.is_text() && right.is_text());
    return alike && std::is_eq(order(left, right));
  }

  bool holds(Op op, const Value& left, const Value& right) {
    const auto is_member = [&] {
      return std::ranges::any_of(right.list(), [&](const Value& each) { return equal(left, each); });
    };
    switch (op) {
      case Op::equal: return equal(left, right);
      case Op::unequal: return !equal(left, right);
      case Op::less: return std::is_lt(order(left, right));
      case Op::at_most: return std::is_lteq(order(left, right));
      case Op::greater: return std::is_gt(order(left, right));
      case Op::at_least: return std::is_gteq(order(left, right));
      case Op::in: return is_member();
      default: return !is_member();
    }
  }

  bool chain(const std::vector<Node>& parts) {
    Value left = of(parts.front());
    for (const Node& comparison : std::span(parts).subspan(1)) {
      Value right = of(comparison.operands.front());
      if (!holds(comparison.op, left, right)) return false;
      left = std::move(right);
    }
    return true;
  }

  Value comprehension(const Node& node) {
    const Value source = of(node.operands[1]);
    const Value* outer = frame_[node.slot];
    List values;
    try {
      for (const Value& item : source.list()) {
        frame_[node.slot] = &item;
        if (node.operands.size() == 2 || of(node.operands[2]).truth()) append(values, of(node.operands[0]));
      }
    } catch (const Error&) {
      frame_[node.slot] = outer;
      throw;
    }
    frame_[node.slot] = outer;
    return Value(std::move(values));
  }

  Value range(const List& bounds) {
    const std::int64_t end = bounds[bounds.size() == 1 ? 0 : 1].integer();
    const std::int64_t stride = bounds.size() == 3 ? bounds[2].integer() : 1;
    if (stride == 0) reject("a range has a step of 0");
    List values;
    for (std::int64_t at = bounds.size() == 1 ? 0 : bounds[0].integer(); stride > 0 ? at < end : at > end;) {
      append(values, Value(at));
      if (__builtin_add_overflow(at, stride, &at)) break;
    }
    return Value(std::move(values));
  }

  Value extreme(Op op, const List& arguments) {
    const List& values = arguments.size() == 1 && arguments[0].is_list() ? arguments[0].list() : arguments;
    if (values.empty()) reject("an empty list has no minimum or maximum");
    return *std::ranges::min_element(values, [&](const Value& left, const Value& right) {
      step();
      return holds(op == Op::min ? Op::less : Op::greater, left, right);
    });
  }

  Expression::Frame& frame_;
  std::size_t steps_ = 0;
};

[[noreturn]] void blame(std::string_view text, std::string_view fault) {
  reject("'{:.100}{}': {}", text, text.size() > 100 ? "..." : "", fault);
}

}  // namespace

Value Value::of(const Config::Value& value) {
  return std::visit([](const auto& held) { return Value(held); }, value);
}

void Value::mismatch(const char* wanted) const {
  reject("{} is not {}", is_list() ? "a list" : fmt::format("'{}'", Config::to_string(scalar())), wanted);
}

std::int64_t Value::converted() const {
  if (kind_ != Kind::real || std::trunc(real_) != real_ || std::abs(real_) >= 0x1p63) mismatch("an integer");
  return static_cast<std::int64_t>(real_);
}

double Value::number() const {
  if (!is_number()) mismatch("a number");
  return is_integer() ? static_cast<double>(whole_) : real_;
}

const std::string& Value::text() const {
  if (!is_text()) mismatch("a string");
  return *static_cast<const std::string*>(shared_.get());
}

const List& Value::list() const {
  if (!is_list()) mismatch("a list");
  return *static_cast<const List*>(shared_.get());
}

Config::Value Value::scalar() const {
  if (is_list()) mismatch("a number or a string");
  if (is_text()) return text();
  return is_integer() ? Config::Value(whole_) : Config::Value(real_);
}

bool Value::truth() const {
  if (is_number()) return whole_ != 0 || real_ != 0;
  return is_text() ? !text().empty() : !list().empty();
}

void define(Variables& variables, const Config& values) {
  std::map<std::string, List> lists;
  for (const auto& [name, value] : values.entries()) {
    if (const std::size_t bracket = name.find('['); bracket != std::string::npos) {
      lists[name.substr(0, bracket)].push_back(Value::of(value));
    } else {
      variables[name] = Value::of(value);
    }
  }
  for (auto& [name, list] : lists) variables[name] = Value(std::move(list));
}

Expression::Expression(std::string_view text) {
  try {
    tree_ = std::make_shared<SyntaxTree>(parse_expression(text));
  } catch (const Error& error) {
    blame(text, error.what());
  }
}

const std::string& Expression::text() const { return tree_->text; }

std::span<const std::string> Expression::names() const { return tree_->names; }

Expression::Frame Expression::bind(const Variables& variables) const {
  Frame frame(tree_->names.size());
  for (const std::size_t slot : tree_->free) {
    const auto found = variables.find(tree_->names[slot]);
    if (found == variables.end()) blame(text(), "there is no parameter or constant named " + tree_->names[slot]);
    frame[slot] = &found->second;
  }
  return frame;
}

Value Expression::evaluate(Frame& frame) const {
  try {
    return Evaluation(frame).of(tree_->root);
  } catch (const Error& error) {
    blame(text(), error.what());
  }
}

Value Expression::evaluate(const Variables& variables) const {
  Frame frame = bind(variables);
  return evaluate(frame);
}

}  // namespace strop::detail
// NOLINTEND(misc-no-recursion)
