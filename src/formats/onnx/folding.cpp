#include "formats/onnx/folding.hpp"

#include <cmath>

#include "graph/rewrite/rewriting.hpp"
#include "graph/view.hpp"
#include "problem/dimensions.hpp"
#include "problem/fail.hpp"
#include "problem/layout.hpp"
#include "strop/names.hpp"
#include "strop/plugin/element.hpp"

namespace strop::formats::onnx {
namespace {

using Number = long double;
using Operands = std::span<const Known* const>;

bool is_small(const Dims& shape) {
  double count = 1;
  for (const std::int64_t size : shape) count *= static_cast<double>(std::max<std::int64_t>(size, 1));
  return count <= Known::most_elements;
}

/// As a graph's cast has it.
Number rounded(Number value, DType dtype) {
  if (dtype == DType::boolean) return value != 0 ? 1 : 0;
  if (dtype == DType::f64) return static_cast<double>(value);
  if (is_real(dtype)) {
    std::array<float, 1> element{};
    plugin::store_element(dtype, element.data(), 0, static_cast<float>(value));
    return plugin::load_element(dtype, element.data(), 0);
  }
  const Number whole = std::isnan(value) ? 0 : std::trunc(std::clamp(value, -0x1p63L, 0x1p63L - 1));
  const Number range = std::ldexp(1.0L, info_of(dtype).bits);
  const Number least = info_of(dtype).kind == TypeKind::signed_integer ? -range / 2 : 0;
  return whole - std::floor((whole - least) / range) * range;
}

Numbers seen_through(const detail::Window& window, const Numbers& numbers) {
  const Tensor& tensor = window.tensor;
  Numbers seen(element_count(tensor));
  for (std::int64_t index = 0; index < std::ssize(seen); ++index) {
    std::int64_t at = window.offset;
    for (std::int64_t rest = index, dim = std::ssize(tensor.shape); dim-- > 0; rest /= tensor.shape[dim])
      at += rest % tensor.shape[dim] * tensor.strides[dim];
    seen[index] = numbers[at];
  }
  return seen;
}

std::optional<Known> viewed(const detail::Description& settings, const Known& x) {
  if (settings.operation == "expand" && !is_small(settings.integers("shape"))) return std::nullopt;
  const detail::Window window =
      detail::view_of(detail::draft(settings.operation, {}, settings.attributes), row_major(f32, x.shape)).value();
  return Known{x.dtype, window.tensor.shape, seen_through(window, x.numbers)};
}

/// The elements of a tensor before an axis, and after it.
std::pair<std::int64_t, std::int64_t> around(const Dims& shape, std::size_t axis) {
  const auto at = shape.begin() + static_cast<std::ptrdiff_t>(axis);
  return {element_count({f32, {shape.begin(), at}}), element_count({f32, {at + 1, shape.end()}})};
}

std::optional<Known> concatenated(std::int64_t given_axis, Operands pieces) {
  const std::size_t axis = detail::axis_in({"concatenate", "x"}, pieces[0]->shape, given_axis);
  Known result{pieces[0]->dtype, pieces[0]->shape, {}};
  result.shape[axis] = 0;
  for (const Known* piece : pieces) {
    Dims others = piece->shape;
    if (others.size() == result.shape.size()) others[axis] = result.shape[axis];
    if (others != result.shape) return std::nullopt;
    result.shape[axis] += piece->shape[axis];
  }
  if (!is_small(result.shape)) return std::nullopt;
  const auto [outer, inner] = around(result.shape, axis);
  for (std::int64_t line = 0; line < outer; ++line) {
    for (const Known* piece : pieces) {
      const std::int64_t length = piece->shape[axis] * inner;
      std::copy_n(piece->numbers.begin() + line * length, length, std::back_inserter(result.numbers));
    }
  }
  return result;
}

std::optional<Known> gathered(std::int64_t given_axis, const Known& x, const Known& indices) {
  const std::size_t axis = detail::axis_in({"gather", "x"}, x.shape, given_axis);
  Known result{x.dtype, x.shape, {}};
  const auto place = result.shape.erase(result.shape.begin() + static_cast<std::ptrdiff_t>(axis));
  result.shape.insert(place, indices.shape.begin(), indices.shape.end());
  if (!is_small(result.shape) || result.shape.size() > max_rank || is_real(indices.dtype)) return std::nullopt;
  const auto [outer, inner] = around(x.shape, axis);
  const std::int64_t size = x.shape[axis];
  for (std::int64_t line = 0; line < outer; ++line) {
    for (const Number index : indices.numbers) {
      if (index < -size || index >= size) detail::reject("the index {} is out of range for a size of {}", index, size);
      const std::int64_t start = (line * size + static_cast<std::int64_t>(index < 0 ? index + size : index)) * inner;
      std::copy_n(x.numbers.begin() + start, inner, std::back_inserter(result.numbers));
    }
  }
  return result;
}

struct Function {
  std::string_view name;
  Number (*compute)(Number, Number, Number);
  bool is_test = false;
};

constexpr Number truth(bool holds) { return holds ? 1 : 0; }

constexpr auto functions = std::to_array<Function>({
    {"cast", [](Number a, Number, Number) { return a; }},
    {"negate", [](Number a, Number, Number) { return -a; }},
    {"abs", [](Number a, Number, Number) { return std::abs(a); }},
    {"sqrt", [](Number a, Number, Number) { return std::sqrt(a); }},
    {"exp", [](Number a, Number, Number) { return std::exp(a); }},
    {"log", [](Number a, Number, Number) { return std::log(a); }},
    {"add", [](Number a, Number b, Number) { return a + b; }},
    {"subtract", [](Number a, Number b, Number) { return a - b; }},
    {"multiply", [](Number a, Number b, Number) { return a * b; }},
    {"divide", [](Number a, Number b, Number) { return a / b; }},
    {"power", [](Number a, Number b, Number) { return std::pow(a, b); }},
    {"floor_divide", [](Number a, Number b, Number) { return b != 0 ? std::floor(a / b) : 0; }},
    {"remainder", [](Number a, Number b, Number) { return b != 0 ? a - std::floor(a / b) * b : 0; }},
    {"minimum", [](Number a, Number b, Number) { return std::isnan(b) ? b : std::min(a, b); }},
    {"maximum", [](Number a, Number b, Number) { return std::isnan(b) ? b : std::max(a, b); }},
    {"select", [](Number a, Number b, Number c) { return a != 0 ? b : c; }},
    {"less", [](Number a, Number b, Number) { return truth(a < b); }, true},
    {"less_equal", [](Number a, Number b, Number) { return truth(a <= b); }, true},
    {"greater", [](Number a, Number b, Number) { return truth(a > b); }, true},
    {"greater_equal", [](Number a, Number b, Number) { return truth(a >= b); }, true},
    {"equal", [](Number a, Number b, Number) { return truth(a == b); }, true},
    {"not_equal", [](Number a, Number b, Number) { return truth(a != b); }, true},
    {"logical_not", [](Number a, Number, Number) { return truth(a == 0); }, true},
    {"logical_and", [](Number a, Number b, Number) { return truth(a != 0 && b != 0); }, true},
    {"logical_or", [](Number a, Number b, Number) { return truth(a != 0 || b != 0); }, true},
    {"logical_xor", [](Number a, Number b, Number) { return truth((a != 0) != (b != 0)); }, true},
});

std::optional<Known> computed(const Function& function, const detail::Description& settings, Operands operands) {
  Known result{function.is_test ? DType::boolean : operands[function.name == "select" ? 1 : 0]->dtype, {}, {}};
  result.dtype = parse_dtype(settings.word("to")).value_or(result.dtype);
  for (const Known* operand : operands) result.shape = broadcast_shape(result.shape, operand->shape);
  if (!is_small(result.shape)) return std::nullopt;
  std::array<Numbers, 3> values;
  for (std::size_t at = 0; at < values.size(); ++at) {
    const Known& operand = *operands[std::min(at, operands.size() - 1)];
    values.at(at) = seen_through({detail::broadcast({}, row_major(f32, operand.shape), result.shape)}, operand.numbers);
  }
  for (std::size_t index = 0; index < values[0].size(); ++index)
    result.numbers.push_back(
        rounded(function.compute(values[0][index], values[1][index], values[2][index]), result.dtype));
  return result;
}

}  // namespace

Dims broadcast_shape(const Dims& first, const Dims& second) {
  if (std::optional<Dims> shape = detail::common_shape(first, second)) return *std::move(shape);
  detail::reject("the shapes {} and {} do not broadcast", first, second);
}

std::optional<Known> folded(const detail::Description& node, Operands operands) {
  const std::string& op = node.operation;
  if (operands.empty()) return std::nullopt;
  if (op == "reshape" || op == "expand" || op == "transpose" || op == "slice" || op == "flip")
    return viewed(node, *operands[0]);
  if (op == "concatenate") return concatenated(node.integer("axis", 0), operands);
  if (op == "gather" && !node.flag("elements")) return gathered(node.integer("axis", 0), *operands[0], *operands[1]);
  const auto* const function = std::ranges::find(functions, op, &Function::name);
  return function != functions.end() ? computed(*function, node, operands) : std::nullopt;
}

}  // namespace strop::formats::onnx
