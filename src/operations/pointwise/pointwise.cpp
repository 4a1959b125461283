#include "strop/pointwise.hpp"

#include <array>
#include <cmath>
#include <numeric>

#include "problem/fail.hpp"
#include "problem/layout.hpp"
#include "problem/operation.hpp"

namespace strop {
namespace {

using namespace detail;

Dims common_shape(std::span<const Operand> inputs) {
  Dims shape;
  for (const auto& [name, tensor, output] : inputs) {
    const Dims earlier = shape;
    if (shape.size() < tensor.shape.size()) shape.insert(shape.begin(), tensor.shape.size() - shape.size(), 1);
    auto common = shape.end() - std::ssize(tensor.shape);
    for (const std::int64_t size : tensor.shape) {
      if (*common != size && *common != 1 && size != 1) {
        reject("pointwise: the shapes {} and {} do not broadcast", earlier, tensor.shape);
      }
      if (size != 1) *common = size;
      ++common;
    }
  }
  return shape;
}

/// The dimensions, outermost first. Those with a stride of 0 say nothing of the order, and keep their place.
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

Tensor packed_in_order_of(const Tensor& model) {
  Tensor packed{model.dtype, model.shape, Dims(model.shape.size())};
  std::vector<std::size_t> order = memory_order(model);
  std::ranges::reverse(order);
  std::int64_t stride = 1;
  for (const std::size_t dim : order) {
    packed.strides[dim] = stride;
    stride *= std::max<std::int64_t>(model.shape[dim], 1);
  }
  return packed;
}

/// The inputs that are present, then the output, all in one shape.
std::vector<Operand> operands_of(const Pointwise& pointwise) {
  std::vector<Operand> operands;
  const auto add = [&](const char* name, const std::optional<Tensor>& tensor) {
    if (tensor) operands.push_back({name, validated({"pointwise", name}, *tensor)});
  };
  add("x", pointwise.x);
  add("scale", pointwise.scale);
  add("variance", pointwise.variance);
  add("bias", pointwise.bias);
  const Dims shape = common_shape(operands);
  for (auto& [name, tensor, output] : operands) tensor = broadcast({"pointwise", name}, std::move(tensor), shape);

  if (pointwise.out && pointwise.out->shape != shape) {
    reject("pointwise: out has shape {}, but the inputs give {}", pointwise.out->shape, shape);
  }
  const auto largest = std::ranges::max_element(
      operands, {}, [](const Operand& input) { return distinct_bytes(input.tensor) / size_of(input.tensor.dtype); });
  add("out", pointwise.out ? *pointwise.out : packed_in_order_of(largest->tensor));
  operands.back().output = true;
  return operands;
}

/// The same elements in the fewest dimensions, with the output's innermost last.
std::vector<Operand> flattened(const std::vector<Operand>& operands) {
  const Tensor& out = operands.back().tensor;
  std::vector<Operand> flat = operands;
  for (Operand& operand : flat) {
    operand.tensor.shape = {std::min<std::int64_t>(element_count(out), 1)};
    operand.tensor.strides = {0};
  }
  if (element_count(out) == 0) return flat;
  for (const std::size_t dim : memory_order(out)) {
    const std::int64_t size = out.shape[dim];
    if (size == 1) continue;
    const auto continues = [&](const Operand& outer, const Operand& whole) {
      return outer.tensor.shape.back() == 1 || outer.tensor.strides.back() == whole.tensor.strides[dim] * size;
    };
    const bool joins = std::ranges::equal(flat, operands, continues);
    for (std::size_t index = 0; index < flat.size(); ++index) {
      Tensor& tensor = flat[index].tensor;
      if (!joins) tensor.shape.push_back(1);
      tensor.shape.back() *= size;
      tensor.strides.resize(tensor.shape.size());
      tensor.strides.back() = operands[index].tensor.strides[dim];
    }
  }
  return flat;
}

double pointwise_flops(const Problem& problem) {
  return static_cast<double>(element_count(problem.tensor("out"))) * static_cast<double>(problem.operands().size() - 1);
}

Problem make_pointwise(const Description& given) {
  const Epilogue epilogue = given.epilogue();
  return Pointwise{.x = given.tensor("x"),
                   .scale = given.optional("scale"),
                   .variance = given.optional("variance"),
                   .bias = given.optional("bias"),
                   .out = given.optional("out"),
                   .activation = epilogue.activation,
                   .slope = epilogue.slope,
                   .alpha = given.scalar("alpha").value_or(1),
                   .epsilon = given.scalar("epsilon").value_or(Pointwise().epsilon)};
}

constexpr auto pointwise_operands = std::to_array<OperandSchema>(
    {{.name = "x", .may_be_output = true}, {"scale"}, {"variance", Domain::positive}, {"bias"}, {"out"}});
constexpr auto pointwise_attributes = std::to_array<AttributeSchema>({{"activation", AttributeSchema::Kind::word}});
constexpr auto pointwise_scalars = std::to_array<std::string_view>({"alpha", "epsilon", "slope"});

}  // namespace

namespace detail {

extern constexpr Schema pointwise_schema{.name = "pointwise",
                                         .operands = pointwise_operands,
                                         .attributes = pointwise_attributes,
                                         .scalars = pointwise_scalars,
                                         .make = make_pointwise,
                                         .flops = pointwise_flops};

}  // namespace detail

Tensor Pointwise::output() const { return operands_of(*this).back().tensor; }

Pointwise::operator Problem() const {
  if (variance && (epsilon < 0 || !std::isfinite(epsilon))) {
    reject("pointwise: epsilon is {}, but must be finite and not negative", epsilon);
  }
  const std::vector<Operand> operands = operands_of(*this);
  require_distinct_elements({"pointwise", "out"}, operands.back().tensor);

  ProblemBuilder problem(pointwise_schema);
  for (auto& [name, tensor, is_output] : flattened(operands)) {
    if (is_output) {
      problem.output(name, std::move(tensor));
    } else {
      problem.input(name, std::move(tensor));
    }
  }
  problem.scalar("alpha", alpha);
  if (variance) problem.scalar("epsilon", epsilon);
  problem.activation({.activation = activation, .slope = slope});
  return problem.finish();
}

}  // namespace strop
