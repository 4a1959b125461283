// The operations that move elements, and those that count, read from their tensors and attributes into plain structs.
#pragma once

#include "strop/plugin/integers.hpp"
#include "strop/plugin/positions.hpp"
#include "strop/plugin/problem.hpp"

namespace strop::plugin {

/// A gather or a scatter. The axis is the last dimension of each tensor. They share the others, of which there is at
/// least one. A gather's indices and y have a size of 1 along the axis.
struct Indexed {
  Operand x;
  Operand indices;
  std::optional<Operand> updates;  ///< Of a scatter. Its y may be x.
  Operand y;

  explicit Indexed(const Problem& problem)
      : x(problem.operand("x")),
        indices(problem.operand("indices")),
        updates(problem.find("updates")),
        y(problem.operand("y")) {}

  std::size_t axis() const { return x.shape.size() - 1; }
  std::int64_t size() const { return x.shape.back(); }

  /// A scatter's y and x, with the axis moved to its place in the memory of y.
  std::array<Operand, 2> in_order_of_y() const {
    const auto is_inner = [&](std::int64_t stride) {
      return stride != 0 && (size() == 1 || std::abs(stride) < std::abs(y.strides.back()));
    };
    const std::ptrdiff_t place = std::find_if(y.strides.begin(), y.strides.end() - 1, is_inner) - y.strides.begin();
    std::array both{y, x};
    for (Operand& each : both) {
      for (Dims* list : {&each.shape, &each.strides}) std::rotate(list->begin() + place, list->end() - 1, list->end());
    }
    return both;
  }
};

inline constexpr auto border_names = std::to_array<std::string_view>({"constant", "reflect", "edge", "wrap"});

/// The last dimension is the innermost of y.
struct Pad {
  Operand x;
  Operand y;
  Dims before;
  Border border;
  Scalar value;

  explicit Pad(const Problem& problem)
      : x(problem.operand("x")),
        y(problem.operand("y")),
        before(problem.integers("before")),
        border(detail::value_in<Border>(border_names, problem.text("mode")).value()),
        value(problem.scalar("value", 0)) {}

  /// The constant as an element, in the lowest bytes.
  long long fill(const Arguments& arguments) const {
    const float real = value.value(arguments);
    if (!is_real(y.dtype)) return integer_step({.op = Op::to_integer, .type = y.dtype}, real != 0, truncated(real));
    std::uint16_t narrow = 0;
    if (y.dtype != f32) store_element(y.dtype, &narrow, 0, real);
    return y.dtype == f32 ? std::bit_cast<std::uint32_t>(real) : narrow;
  }
};

/// `y[i] = start + i * step`, in i32 or i64.
struct Range {
  Operand y;
  std::int64_t start;
  std::int64_t step;

  explicit Range(const Problem& problem)
      : y(problem.operand("y")), start(problem.integer("start", 0)), step(problem.integer("step", 1)) {}
};

/// Sums along the last dimension. There is at least one other.
struct Cumsum {
  Operand x;
  Operand y;

  explicit Cumsum(const Problem& problem) : x(problem.operand("x")), y(problem.operand("y")) {}

  std::int64_t rows() const { return count_of(x, 0, x.shape.size() - 1); }
  std::int64_t columns() const { return x.shape.back(); }
  /// Whether neighbouring rows lie closer together than one row's elements do.
  bool rows_are_closer() const {
    return y.shape.end()[-2] > 1 && std::abs(y.strides.end()[-2]) < std::abs(y.strides.back());
  }
};

}  // namespace strop::plugin
