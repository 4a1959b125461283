#include "search/syntax.hpp"

#include <cctype>

#include "problem/fail.hpp"

// NOLINTBEGIN(misc-no-recursion): `deepest_expression` bounds it.
namespace strop::detail {
namespace {

struct Infix {
  std::string_view token;
  Op op;
  int precedence;
};

/// A token stands before any that it starts with.
constexpr auto infixes = std::to_array<Infix>({{"|", Op::bit_or, 1},
                                               {"^", Op::bit_xor, 2},
                                               {"&", Op::bit_and, 3},
                                               {"<<", Op::shift_left, 4},
                                               {">>", Op::shift_right, 4},
                                               {"+", Op::add, 5},
                                               {"-", Op::subtract, 5},
                                               {"*", Op::multiply, 6},
                                               {"//", Op::floor_divide, 6},
                                               {"/", Op::divide, 6},
                                               {"%", Op::modulo, 6}});

constexpr auto comparisons = std::to_array<std::pair<std::string_view, Op>>({{"==", Op::equal},
                                                                             {"!=", Op::unequal},
                                                                             {"<=", Op::at_most},
                                                                             {">=", Op::at_least},
                                                                             {"<", Op::less},
                                                                             {">", Op::greater},
                                                                             {"in", Op::in},
                                                                             {"not", Op::not_in}});

struct Function {
  std::string_view name;
  Op op;
  std::size_t most_arguments = 1;
};

constexpr auto functions = std::to_array<Function>({{"range", Op::range, 3},
                                                    {"list", Op::to_list},
                                                    {"min", Op::min, longest_list},
                                                    {"max", Op::max, longest_list},
                                                    {"abs", Op::abs},
                                                    {"len", Op::len},
                                                    {"int", Op::to_int},
                                                    {"ceil", Op::ceil},
                                                    {"floor", Op::floor}});

constexpr auto keywords = std::to_array<std::string_view>({"and", "or", "not", "in", "if", "else", "for", "lambda"});

bool is_letter(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_'; }

/// Recursive descent, with one function for each of Python's levels of precedence.
class Parser {
 public:
  explicit Parser(SyntaxTree& tree) : tree_(tree), rest_(tree.text) {}

  Node whole() {
    Node node = conditional();
    if (!peek().empty()) expected("an operator");
    return node;
  }

 private:
  std::string_view peek() {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n")));
    return rest_;
  }

  std::string_view peek_word() {
    peek();
    return {rest_.begin(), std::ranges::find_if_not(rest_, is_letter)};
  }

  bool accept(std::string_view token) {
    if (is_letter(token.front()) ? peek_word() != token : !peek().starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) expected(fmt::format("'{}'", token));
  }

  [[noreturn]] void expected(std::string_view what) {
    if (peek().empty()) reject("expected {} at the end", what);
    reject("expected {} at column {}, before '{:.12}'", what, tree_.text.size() - rest_.size() + 1, rest_);
  }

  static void require_within(int depth) {
    if (depth > deepest_expression) reject("it is nested deeper than the limit of {}", deepest_expression);
  }

  static void attach(Node& node, Node operand) {
    node.depth = std::max(node.depth, operand.depth + 1);
    require_within(node.depth);
    node.operands.push_back(std::move(operand));
  }

  template <class... Operands>
  static Node make(Op op, Operands... operands) {
    Node node{op};
    (attach(node, std::move(operands)), ...);
    return node;
  }

  /// Every cycle in the grammar passes through here.
  Node nested(Node (Parser::*level)()) {
    require_within(++nesting_);
    Node node = (this->*level)();
    --nesting_;
    return node;
  }

  Node conditional() {
    Node value = disjunction();
    if (!accept("if")) return value;
    Node condition = disjunction();
    expect("else");
    return make(Op::choose, std::move(condition), std::move(value), nested(&Parser::conditional));
  }

  Node joined(std::string_view word, Op op, Node (Parser::*level)()) {
    Node first = (this->*level)();
    if (peek_word() != word) return first;
    Node node = make(op, std::move(first));
    while (accept(word)) attach(node, (this->*level)());
    return node;
  }

  Node disjunction() { return joined("or", Op::either, &Parser::conjunction); }
  Node conjunction() { return joined("and", Op::both, &Parser::negation); }
  Node negation() { return accept("not") ? make(Op::negation, nested(&Parser::negation)) : chain(); }

  Node chain() {
    std::vector<Node> parts;
    parts.push_back(infix(1));
    for (;;) {
      const auto* found = std::ranges::find_if(comparisons, [this](const auto& each) { return accept(each.first); });
      if (found == comparisons.end()) break;
      if (found->second == Op::not_in) expect("in");
      parts.push_back(make(found->second, infix(1)));
    }
    if (parts.size() == 1) return std::move(parts.front());
    Node node{Op::chain};
    for (Node& part : parts) attach(node, std::move(part));
    return node;
  }

  Node infix(int lowest) {
    Node left = signed_power();
    for (;;) {
      const auto* found = std::ranges::find_if(
          infixes, [&](const Infix& each) { return each.precedence >= lowest && accept(each.token); });
      if (found == infixes.end()) return left;
      Node right = infix(found->precedence + 1);
      left = make(found->op, std::move(left), std::move(right));
    }
  }

  Node signed_power() {
    if (accept("-")) return make(Op::minus, nested(&Parser::signed_power));
    if (accept("+")) return nested(&Parser::signed_power);
    Node base = atom();
    while (accept("[")) {
      base = make(Op::index, std::move(base), nested(&Parser::conditional));
      expect("]");
    }
    if (!accept("**")) return base;
    return make(Op::power, std::move(base), nested(&Parser::signed_power));
  }

  Node atom() {
    if (accept("[")) return items("]", false);
    if (accept("(")) return items(")", true);
    if (accept("True")) return {.constant = Value::of(true)};
    if (accept("False")) return {.constant = Value::of(false)};
    if (peek().starts_with('\'') || rest_.starts_with('"')) return quoted();
    if (rest_.find_first_of(".0123456789") == 0) return number();
    if (rest_.starts_with("math.")) rest_.remove_prefix(5);
    const std::string_view word = name();
    return accept("(") ? call(word) : Node{.op = Op::name, .slot = slot_of(word)};
  }

  /// What stands between brackets: a list, a comprehension or, if `groups` and there is no comma, one value.
  Node items(std::string_view close, bool groups) {
    Node list{Op::list};
    while (!accept(close)) {
      Node item = nested(&Parser::conditional);
      const bool first = list.operands.empty();
      if (first && groups && accept(close)) return item;
      if (first && accept("for")) return comprehension(std::move(item), close);
      attach(list, std::move(item));
      if (!accept(",") && !peek().starts_with(close)) expected(fmt::format("',' or '{}'", close));
    }
    return list;
  }

  Node comprehension(Node element, std::string_view close) {
    Node node = make(Op::comprehension, std::move(element));
    node.slot = slot_of(name());
    expect("in");
    attach(node, nested(&Parser::disjunction));
    if (accept("if")) attach(node, nested(&Parser::disjunction));
    expect(close);
    return node;
  }

  Node call(std::string_view word) {
    const auto* function = std::ranges::find(functions, word, &Function::name);
    if (function == functions.end()) reject("there is no function named {}", word);
    Node node = items(")", false);
    if (node.op == Op::comprehension) return make(function->op, std::move(node));
    if (node.operands.empty() || node.operands.size() > function->most_arguments) {
      reject("{} cannot take {} arguments", word, node.operands.size());
    }
    node.op = function->op;
    return node;
  }

  Node quoted() {
    const std::size_t end = rest_.find(rest_.front(), 1);
    if (end == std::string_view::npos) reject("a quote is never closed");
    Node node{.constant = Value(std::string(rest_.substr(1, end - 1)))};
    rest_.remove_prefix(end + 1);
    return node;
  }

  Node number() {
    std::int64_t whole = 0;
    double real = 0;
    const auto as_whole = std::from_chars(rest_.begin(), rest_.end(), whole);
    const auto as_real = std::from_chars(rest_.begin(), rest_.end(), real);
    const bool is_whole = as_whole.ptr == as_real.ptr;
    if ((is_whole ? as_whole.ec : as_real.ec) != std::errc{}) expected("a number that fits 64 bits");
    rest_ = {as_real.ptr, rest_.end()};
    return {.constant = is_whole ? Value(whole) : Value(real)};
  }

  std::string_view name() {
    const std::string_view word = peek_word();
    if (word.empty() || std::ranges::count(keywords, word) != 0) expected("a value");
    rest_.remove_prefix(word.size());
    return word;
  }

  std::size_t slot_of(std::string_view word) {
    const std::size_t slot = std::ranges::find(tree_.names, word) - tree_.names.begin();
    if (slot == tree_.names.size()) tree_.names.emplace_back(word);
    return slot;
  }

  SyntaxTree& tree_;
  std::string_view rest_;
  int nesting_ = 0;
};

std::set<std::size_t> free_slots(const Node& node) {
  if (node.op == Op::name) return {node.slot};
  std::set<std::size_t> slots;
  for (std::size_t index = 0; index < node.operands.size(); ++index) {
    std::set<std::size_t> inner = free_slots(node.operands[index]);
    if (node.op == Op::comprehension && index != 1) inner.erase(node.slot);
    slots.merge(inner);
  }
  return slots;
}

}  // namespace

SyntaxTree parse_expression(std::string_view text) {
  if (text.size() > longest_expression) reject("it is longer than the limit of {} bytes", longest_expression);
  SyntaxTree tree{std::string(text)};
  tree.root = Parser(tree).whole();
  tree.free = free_slots(tree.root);
  return tree;
}

}  // namespace strop::detail
// NOLINTEND(misc-no-recursion)
