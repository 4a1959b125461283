#include "formats/onnx/operators.hpp"

#include <cmath>
#include <numeric>

namespace strop::formats::onnx {

using detail::reject;

Value Call::operator[](std::size_t input) const {
  const std::optional<Value> value = optional(input);
  if (!value) reject("it lacks its input {}", input);
  return *value;
}

Values Call::all() const {
  Values values;
  for (std::size_t input = 0; input < std::max<std::size_t>(inputs_.size(), 1); ++input)
    values.push_back((*this)[input]);
  return values;
}

Dims Call::integers(std::string_view name, Dims fallback) const {
  const NodeAttribute* attribute = node_.attribute(name);
  if (attribute == nullptr) return fallback;
  for (const std::int64_t value : attribute->integers) {
    if (value < -(1 << 30) || value > 1 << 30)
      reject("{} has the value {}, but must be within 2^30 of zero", name, value);
  }
  return attribute->integers;
}

// A writer may leave out a value of zero.
std::int64_t Call::integer(std::string_view name, std::int64_t fallback) const {
  const Dims values = integers(name, {fallback});
  return values.empty() ? 0 : values[0];
}

double Call::real(std::string_view name, double fallback) const {
  const NodeAttribute* attribute = node_.attribute(name);
  return attribute == nullptr ? fallback : attribute->reals.empty() ? 0 : attribute->reals[0];
}

std::string Call::text(std::string_view name, const char* fallback) const {
  return has(name) ? node_.attribute(name)->text : fallback;
}

std::optional<Value> Call::tensor(std::string_view name) const {
  const NodeAttribute* attribute = node_.attribute(name);
  if (attribute == nullptr || attribute->weight == none) return std::nullopt;
  return builder_.weight(network_.weights[attribute->weight]);
}

Numbers Call::numbers(std::size_t input) const {
  const std::optional<Value> value = optional(input);
  if (value && value->known() == nullptr)
    lack("an input {} that only a kernel can compute, as the shape of the result depends on it", input);
  return value ? value->known()->numbers : Numbers();
}

Dims Call::list(std::size_t input, std::string_view attribute) const {
  Numbers given = numbers(input);
  if (const NodeAttribute* old = node_.attribute(attribute)) given.assign(old->integers.begin(), old->integers.end());
  Dims values;
  for (const long double number : given)
    values.push_back(std::isnan(number) ? 0 : static_cast<std::int64_t>(std::clamp(number, -0x1p40L, 0x1p40L)));
  return values;
}

const Operator* operator_of(const Node& node) {
  static const std::map<std::string_view, Operator> table = [] {
    Operators operators;
    for (const auto add :
         {add_arithmetic, add_shapes, add_indexing, add_products, add_quantised, add_norms, add_resampling})
      add(operators);
    std::map<std::string_view, Operator> by_name;
    for (const Operator& each : operators) by_name.emplace(each.name, each);
    return by_name;
  }();
  const auto found = table.find(node.op);
  const std::string_view domain = node.domain == "ai.onnx" ? std::string_view() : node.domain;
  return found != table.end() && found->second.domain == domain ? &found->second : nullptr;
}

std::int64_t volume(const Dims& shape, std::int64_t begin, std::int64_t end) {
  return element_count({f32, {shape.begin() + begin, shape.begin() + end}});
}

Dims counting(std::int64_t begin, std::int64_t end) {
  Dims numbers(std::max<std::int64_t>(end - begin, 0));
  std::iota(numbers.begin(), numbers.end(), begin);
  return numbers;
}

Value over_channels(const Value& vector, const Value& x) {
  Dims shape(x.rank() - x.axis(1), 1);
  shape[0] = vector.count();
  return vector.reshaped(shape);
}

Value reduced(const char* function, const Value& x, const Dims& axes, bool keep) {
  return x.builder().node("reduce", {x}, {{"function", {}, function}, {"axes", axes}, {"keep_dims", {keep ? 1 : 0}}});
}

std::pair<Dims, Dims> padding_of(const Call& call, const Dims& taps) {
  const std::size_t rank = taps.size();
  const Dims pads = call.integers("pads", Dims(2 * rank));
  const Dims strides = call.integers("strides", Dims(rank, 1));
  const Dims dilations = call.integers("dilations", Dims(rank, 1));
  if (rank == 0 || call[0].shape().size() != rank + 2 || pads.size() != 2 * rank || strides.size() != rank ||
      dilations.size() != rank || std::ranges::min(strides) < 1 || std::ranges::max(taps) > 1 << 30)
    reject("its window {}, strides {}, dilations {} and pads {} do not suit the shape {}", taps, strides, dilations,
           pads, call[0].shape());
  const auto middle = pads.begin() + static_cast<std::ptrdiff_t>(rank);
  std::pair<Dims, Dims> padding{{pads.begin(), middle}, {middle, pads.end()}};
  const std::string mode = call.text("auto_pad", "NOTSET");
  if (mode == "NOTSET") return padding;
  if (mode != "VALID" && mode != "SAME_UPPER" && mode != "SAME_LOWER") reject("its auto_pad is '{}'", mode);
  for (std::size_t dim = 0; dim < rank; ++dim) {
    const std::int64_t beyond = (taps[dim] - 1) * dilations[dim] - (call[0].shape()[dim + 2] - 1) % strides[dim];
    const std::int64_t total = mode == "VALID" ? 0 : std::max<std::int64_t>(beyond, 0);
    padding.first[dim] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    padding.second[dim] = total - padding.first[dim];
  }
  return padding;
}

}  // namespace strop::formats::onnx
