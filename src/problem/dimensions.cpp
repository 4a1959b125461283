#include "problem/dimensions.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "problem/fail.hpp"

namespace strop::detail {

std::size_t axis_in(Role role, const Dims& shape, std::int64_t axis) {
  const std::int64_t rank = std::ssize(shape);
  if (axis < -rank || axis >= rank)
    reject("{}: {} has shape {}, so it has no axis {}", role.operation, role.name, shape, axis);
  return axis < 0 ? axis + rank : axis;
}

Tensor dimensions_of(Tensor tensor, AxisSet axes) {
  for (std::ptrdiff_t dim = std::ssize(tensor.shape); dim-- > 0;) {
    if ((axes & only_axis(dim)) != 0) continue;
    tensor.shape.erase(tensor.shape.begin() + dim);
    tensor.strides.erase(tensor.strides.begin() + dim);
  }
  return tensor;
}

Tensor followed_by(Tensor outer, const Tensor& inner) {
  outer.shape.insert(outer.shape.end(), inner.shape.begin(), inner.shape.end());
  outer.strides.insert(outer.strides.end(), inner.strides.begin(), inner.strides.end());
  return outer;
}

std::vector<std::size_t> memory_order(const Tensor& tensor) {
  std::vector<std::size_t> order(tensor.shape.size());
  std::iota(order.begin(), order.end(), 0);
  const auto has_stride = [&](std::size_t dim) { return tensor.strides[dim] != 0; };
  std::vector<std::size_t> sorted;
  std::ranges::copy_if(order, std::back_inserter(sorted), has_stride);
  // A dimension of size 1 has the stride of the one outside it.
  std::ranges::stable_sort(sorted, std::greater{}, [&](std::size_t dim) {
    return std::pair(std::abs(static_cast<double>(tensor.strides[dim])), tensor.shape[dim]);
  });
  auto next = sorted.begin();
  for (std::size_t& dim : order) dim = has_stride(dim) ? *next++ : dim;
  return order;
}

Tensor packed_in_order_of(const Tensor& model, Dims shape) {
  const std::vector<std::size_t> order = memory_order(model);
  Dims sorted(shape.size());
  std::ranges::transform(order, sorted.begin(), [&](std::size_t dim) { return shape[dim]; });
  const Dims steps = row_major(model.dtype, sorted).strides;
  Dims strides(shape.size());
  for (std::size_t place = 0; place < order.size(); ++place) strides[order[place]] = steps[place];
  return {model.dtype, std::move(shape), std::move(strides)};
}

std::optional<Dims> common_shape(Dims shape, const Dims& other) {
  if (shape.size() < other.size()) shape.insert(shape.begin(), other.size() - shape.size(), 1);
  for (auto common = shape.end() - std::ssize(other); const std::int64_t size : other) {
    if (*common != size && *common != 1 && size != 1) return std::nullopt;
    if (size != 1) *common = size;
    ++common;
  }
  return shape;
}

Tensor broadcast_together(std::string_view operation, std::span<Operand> inputs) {
  Dims shape;
  for (const auto& [name, tensor, output] : inputs) {
    std::optional<Dims> wider = common_shape(shape, tensor.shape);
    if (!wider) reject("{}: the shapes {} and {} do not broadcast", operation, shape, tensor.shape);
    shape = *std::move(wider);
  }
  for (auto& [name, tensor, output] : inputs) tensor = broadcast({operation, name}, std::move(tensor), shape);
  const auto largest = std::ranges::max_element(
      inputs, {}, [](const Operand& input) { return distinct_bytes(input.tensor) / size_of(input.tensor.dtype); });
  return packed_in_order_of(largest->tensor, std::move(shape));
}

void join_dimensions(std::span<Operand> operands) {
  const std::vector<Operand> given(operands.begin(), operands.end());
  const Tensor& last = given.back().tensor;
  for (Operand& operand : operands) {
    operand.tensor.shape = {std::min<std::int64_t>(element_count(last), 1)};
    operand.tensor.strides = {0};
  }
  if (element_count(last) == 0) return;
  for (const std::size_t dim : memory_order(last)) {
    const std::int64_t size = last.shape[dim];
    if (size == 1) continue;
    const auto continues = [&](const Operand& outer, const Operand& whole) {
      return outer.tensor.shape.back() == 1 || outer.tensor.strides.back() == whole.tensor.strides[dim] * size;
    };
    const bool joins = std::ranges::equal(operands, given, continues);
    for (std::size_t index = 0; index < operands.size(); ++index) {
      Tensor& tensor = operands[index].tensor;
      if (!joins) tensor.shape.push_back(1);
      tensor.shape.back() *= size;
      tensor.strides.resize(tensor.shape.size());
      tensor.strides.back() = given[index].tensor.strides[dim];
    }
  }
}

}  // namespace strop::detail
