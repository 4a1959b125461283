// The part of Python in which tuning spaces are written. It is parsed here, and never handed to an interpreter.
#pragma once

#include <map>
#include <memory>
#include <span>

#include "strop/config.hpp"

namespace strop::detail {

inline constexpr std::size_t longest_expression = 16'384;
inline constexpr int deepest_expression = 64;
inline constexpr std::size_t longest_list = 65'535;
inline constexpr std::size_t most_expression_steps = 1'000'000;

/// A number, a string or a list. Truth values are the integers 0 and 1.
class Value {
 public:
  using List = std::vector<Value>;

  Value() = default;
  explicit Value(std::int64_t whole) : whole_(whole) {}
  explicit Value(double real) : kind_(Kind::real), real_(real) {}
  explicit Value(std::string text) : kind_(Kind::text), shared_(std::make_shared<std::string>(std::move(text))) {}
  explicit Value(List list) : kind_(Kind::list), shared_(std::make_shared<List>(std::move(list))) {}
  static Value of(const Config::Value& value);
  static Value of(bool truth) { return Value(std::int64_t{truth ? 1 : 0}); }

  bool is_integer() const { return kind_ == Kind::integer; }
  bool is_number() const { return kind_ <= Kind::real; }
  bool is_text() const { return kind_ == Kind::text; }
  bool is_list() const { return kind_ == Kind::list; }

  /// Each throws for a value of another kind. A real number with no fraction counts as an integer.
  std::int64_t integer() const { return is_integer() ? whole_ : converted(); }
  double number() const;
  long double wide() const { return is_integer() ? static_cast<long double>(whole_) : number(); }  ///< Never rounds.
  const std::string& text() const;
  const List& list() const;
  Config::Value scalar() const;

  bool truth() const;

 private:
  enum class Kind { integer, real, text, list };

  std::int64_t converted() const;
  [[noreturn]] void mismatch(const char* wanted) const;

  Kind kind_ = Kind::integer;
  std::int64_t whole_ = 0;
  double real_ = 0;
  std::shared_ptr<const void> shared_;
};

using Variables = std::map<std::string, Value, std::less<>>;

/// Adds each value under its name. `size[0]`, `size[1]`... make up the list `size`.
void define(Variables& variables, const Config& values);

struct SyntaxTree;

class Expression {
 public:
  /// The value of each of `names()`, or null.
  using Frame = std::vector<const Value*>;

  explicit Expression(std::string_view text);

  const std::string& text() const;
  /// Every name in it, those of comprehensions' variables too.
  std::span<const std::string> names() const;

  /// Looks up the names. Throws for one that it needs and `variables` lacks.
  Frame bind(const Variables& variables) const;
  Value evaluate(Frame& frame) const;
  Value evaluate(const Variables& variables) const;

 private:
  std::shared_ptr<const SyntaxTree> tree_;
};

}  // namespace strop::detail
