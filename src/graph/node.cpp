#include "graph/node.hpp"

#include <cmath>

#include "graph/view.hpp"
#include "operations/list.hpp"
#include "problem/dimensions.hpp"
#include "problem/fail.hpp"
#include "problem/layout.hpp"
#include "strop/pointwise.hpp"

namespace strop::detail {
namespace {

void check_batch_norm(const GraphNode& node, std::span<const GraphNode> nodes) {
  const GraphNode& x = nodes[node.operands[0]];
  if (x.tensor.shape.size() < 2) reject("{} has shape {}, but needs N and C", x.name(), x.tensor.shape);
  const std::int64_t channels = x.tensor.shape[1];
  for (const std::size_t index : std::span(node.operands).subspan(1)) {
    const Tensor& vector = nodes[index].tensor;
    const auto long_sides = std::ssize(vector.shape) - std::ranges::count(vector.shape, 1);
    if (element_count(vector) != channels || long_sides > 1) {
      reject("{} has shape {}, but needs one value for each of the {} channels of {}", nodes[index].name(),
             vector.shape, channels, x.name());
    }
  }
  if (const float epsilon = node.scalar(node.type->scalars[0]); epsilon < 0 || !std::isfinite(epsilon))
    reject("epsilon is {}, but must be finite and not negative", epsilon);
}

void require_finite_scalars(const GraphNode& node) {
  for (const auto& [name, value] : node.settings.scalars) {
    if (!std::isfinite(static_cast<float>(value))) reject("{} is {}, but must be finite in f32", name, value);
  }
}

/// A number has no memory, so it cannot stand alone.
void check_numbers(const GraphNode& node, std::span<const GraphNode> nodes) {
  if (node.kind() == NodeKind::number && node.output) reject("a number cannot be an output");
  const auto numbers =
      std::ranges::count(node.operands, NodeKind::number, [&](std::size_t each) { return nodes[each].kind(); });
  if (numbers > (node.kind() == NodeKind::elementwise && node.operands.size() == 2 ? 1 : 0))
    reject("a number can only be one operand of an elementwise node that has two");
}

Tensor elementwise_tensor(const GraphNode& node, std::span<const GraphNode> nodes) {
  for (const std::size_t index : node.operands) validated({node.type->name, nodes[index].name()}, nodes[index].tensor);
  require_finite_scalars(node);
  const auto [first, second] = tensor_operands(node, nodes);
  Pointwise pointwise{nodes[first].tensor, nodes[second].tensor};
  if (node.is("batch_norm")) check_batch_norm(node, nodes);
  return pointwise.output();
}

/// The operation's node behind a node of that kind or a result, and the output that is meant.
std::pair<Description, std::string> source_of(const GraphNode& node, std::span<const GraphNode> nodes) {
  if (node.kind() == NodeKind::operation)
    return {description_of(node, nodes), std::string(node.type->schema->main_output())};
  const GraphNode& source = nodes[node.operands[0]];
  const std::string name(node.settings.word("output"));
  const Schema* schema = source.type->schema;
  const OperandSchema* output = schema != nullptr ? schema->operand(name) : nullptr;
  if (output == nullptr || !output->output || name == schema->main_output())
    reject("{} has no further output named '{:.100}'", source.name(), name);
  return {description_of(source, nodes), name};
}

/// What the node gives where nothing is declared.
Tensor natural_tensor(const GraphNode& node, std::span<const GraphNode> nodes) {
  if (node.kind() == NodeKind::input) return {f32, node.declared.shape};
  check_numbers(node, nodes);
  if (node.kind() == NodeKind::number) return require_finite_scalars(node), Tensor{f32, {}};
  if (node.kind() == NodeKind::elementwise) return elementwise_tensor(node, nodes);
  if (node.kind() == NodeKind::view) {
    const Tensor view = view_tensor(node, nodes);
    return node.output ? packed_in_order_of(view, view.shape) : view;
  }
  auto [description, output] = source_of(node, nodes);
  description.usual.push_back(output);
  complete(description);
  return description.tensor(output);
}

/// Whether the graph's options decide its type. They do not reach what is only moved, or has a type of its own.
bool follows_options(const GraphNode& node, const Tensor& natural) {
  if (node.kind() == NodeKind::view) return node.output && is_compute_type(natural.dtype);
  const Schema* schema = node.type->schema;
  return schema != nullptr ? !schema->operand(schema->main_output())->any_type : node.kind() != NodeKind::result;
}

Dims strides_of(Role role, Layout layout, const Dims& shape) {
  switch (layout) {
    case Layout::row_major: return row_major(f32, shape).strides;
    case Layout::column_major: return column_major(f32, shape).strides;
    case Layout::channels_last: return channels_last(f32, shape).strides;
  }
  reject("graph: {} has the layout {}, which names none", role.name, static_cast<int>(layout));
}

Tensor as_declared(const GraphNode& node, Tensor tensor, const GraphOptions& options) {
  const TensorSpec& declared = node.declared;
  const Role role{"graph", node.name()};
  const bool input = node.kind() == NodeKind::input;
  if (!declared.shape.empty() && declared.shape != tensor.shape) {
    reject("graph: {} is declared with shape {}, but has {}", role.name, declared.shape, tensor.shape);
  }
  if (declared.layout && !declared.strides.empty()) reject("graph: {} has both strides and a layout", role.name);
  if (declared.constant && !input) reject("graph: {} is an output, so it cannot be constant", role.name);

  if (follows_options(node, tensor)) {
    if (options.dtype) tensor.dtype = *options.dtype;
    if (options.intermediate_dtype && !input && !node.output) tensor.dtype = *options.intermediate_dtype;
  }
  if (declared.dtype) tensor.dtype = *declared.dtype;
  if (!declared.strides.empty()) tensor.strides = declared.strides;
  tensor.alignment = declared.alignment;
  tensor.constant = declared.constant;
  tensor = (node.kind() == NodeKind::elementwise ? validated : validated_of_any_type)(role, std::move(tensor));
  if (declared.layout) tensor.strides = strides_of(role, *declared.layout, tensor.shape);
  if (node.output) require_distinct_elements(role, tensor);
  return tensor;
}

}  // namespace

std::pair<std::size_t, std::size_t> tensor_operands(const GraphNode& node, std::span<const GraphNode> nodes) {
  const std::size_t first = node.operands.front();
  const std::size_t second = node.operands.size() == 2 ? node.operands.back() : first;
  if (nodes[first].kind() == NodeKind::number) return {second, second};
  return {first, nodes[second].kind() == NodeKind::number ? first : second};
}

Description description_of(const GraphNode& node, std::span<const GraphNode> nodes) {
  Description description = node.settings;
  description.operation = node.type->schema->name;
  for (std::size_t index = 0; index < node.operands.size(); ++index)
    description.operands.push_back({std::string(node.type->inputs[index]), nodes[node.operands[index]].tensor});
  return description;
}

Tensor infer_tensor(const GraphNode& node, std::span<const GraphNode> nodes, const GraphOptions& options) {
  const auto naming_operands = [&](auto step) {
    try {
      return step();
    } catch (const Error& error) {
      std::vector<std::string_view> names;
      names.reserve(node.operands.size());
      for (const std::size_t index : node.operands) names.emplace_back(nodes[index].name());
      reject("graph: {} = {}({}): {}", node.name(), node.type->name, fmt::join(names, ", "), error.what());
    }
  };
  Tensor tensor = as_declared(node, naming_operands([&] { return natural_tensor(node, nodes); }), options);
  if (node.output && (node.kind() == NodeKind::operation || node.kind() == NodeKind::result)) {
    auto source = source_of(node, nodes);
    source.first.operands.push_back({source.second, tensor});
    naming_operands([&] { return complete(source.first); });
  }
  return tensor;
}

}  // namespace strop::detail
