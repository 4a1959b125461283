// The reductions, read from their tensors and attributes into a plain struct.
#pragma once

#include "strop/plugin/problem.hpp"

namespace strop::plugin {

inline constexpr auto reduction_names = std::to_array<std::string_view>({"sum", "mean", "min", "max", "norm"});

/// `x` has the dimensions of `y`, at least one, and then at least one more that is reduced. It reads a `reduce`, an
/// `argmax`, or a `pool` whose size is 1.
struct Reduce {
  enum class Kind { sum, mean, min, max, norm, argmax };

  Kind kind;
  Operand x;
  Operand y;

  explicit Reduce(const Problem& problem) : kind(kind_of(problem)), x(problem.operand("x")), y(problem.operand("y")) {
    if (problem.operation() != "pool") return;
    y.shape.resize(2), y.strides.resize(2);
    while (x.shape.size() > 3 && x.strides.end()[-2] == x.strides.back() * x.shape.back()) {
      x.shape.end()[-2] *= x.shape.back();
      x.shape.pop_back();
      x.strides.erase(x.strides.end() - 2);
    }
  }

  static bool can_read(const Problem& problem) {
    const Dims size = problem.integers("size");
    return problem.operation() != "pool" || (!size.empty() && std::ranges::max(size) == 1);
  }

  std::size_t kept_rank() const { return y.shape.size(); }
  std::int64_t outputs() const { return count_of(y); }
  std::int64_t terms() const { return count_of(x, kept_rank()); }

  /// Whether neighbouring outputs' terms lie closer together in `x` than one output's do.
  bool outputs_are_closer() const {
    return y.shape.back() > 1 &&
           (x.shape.back() == 1 || std::abs(x.strides[kept_rank() - 1]) < std::abs(x.strides.back()));
  }

 private:
  static Kind kind_of(const Problem& problem) {
    if (problem.operation() == "argmax") return Kind::argmax;
    return detail::value_in<Kind>(reduction_names, problem.text("function")).value_or(Kind::mean);
  }
};

}  // namespace strop::plugin
