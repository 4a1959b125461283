#include "graph/node.hpp"

#include <cmath>

#include "graph/composite.hpp"
#include "graph/elementwise.hpp"
#include "graph/view.hpp"
#include "operations/list.hpp"
#include "problem/dimensions.hpp"
#include "problem/fail.hpp"
#include "problem/layout.hpp"

namespace strop::detail {
namespace {

/// A number has no memory, so it cannot stand alone.
void check_numbers(const GraphNode& node, std::span<const GraphNode> nodes) {
  if (node.number() && node.output) reject("a number cannot be an output");
  if (node.number() && std::isnan(*node.number())) reject("its value is NaN, but must be a number");
  if (node.kind() != NodeKind::elementwise &&
      std::ranges::any_of(node.operands, [&](std::size_t each) { return nodes[each].number().has_value(); }))
    reject("a number can only be an operand of an elementwise node");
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
  if (node.kind() == NodeKind::number) return {f32, {}};
  if (node.kind() == NodeKind::composite) return composite_tensor(node, nodes);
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
  if (node.kind() == NodeKind::view || node.kind() == NodeKind::composite)
    return node.output && is_compute_type(natural.dtype);
  if (node.is("cast") || !is_real(natural.dtype)) return false;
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
  tensor = validated_of_any_type(role, std::move(tensor));
  if (node.kind() == NodeKind::elementwise || node.kind() == NodeKind::composite)
    require_elementwise_type(role, tensor.dtype);
  if (declared.layout) tensor.strides = strides_of(role, *declared.layout, tensor.shape);
  if (node.output) require_distinct_elements(role, tensor);
  return tensor;
}

}  // namespace

Readers readers_of(std::span<const GraphNode> nodes) {
  Readers readers(nodes.size());
  for (std::size_t index = nodes.size(); index-- > 0;) {
    if (!nodes[index].output && readers[index].empty()) continue;
    for (const std::size_t operand : nodes[index].operands) readers[operand].push_back(index);
  }
  for (std::vector<std::size_t>& each : readers) std::ranges::reverse(each);
  return readers;
}

// Each run writes the outputs, and so runs the step that gives one. A graph with no constant input is never prepared,
// so it makes its ranges in each run too.
std::vector<bool> constants_of(std::span<const GraphNode> nodes, const Readers& readers) {
  const bool prepared = std::ranges::any_of(nodes, [](const GraphNode& node) { return node.declared.constant; });
  std::vector<bool> constant;
  for (const GraphNode& node : nodes) {
    const auto is_constant = [&](std::size_t operand) -> bool { return constant[operand]; };
    const auto is_its_output = [&](std::size_t each) {
      return nodes[each].kind() == NodeKind::result && nodes[each].output;
    };
    constant.push_back(node.kind() == NodeKind::input
                           ? node.declared.constant
                           : node.number() ||
                                 (prepared && !node.output && std::ranges::all_of(node.operands, is_constant) &&
                                  std::ranges::none_of(readers[constant.size()], is_its_output)));
  }
  return constant;
}

Description description_of(const GraphNode& node, std::span<const GraphNode> nodes) {
  Description description = node.settings;
  description.operation = node.type->schema->name;
  for (std::size_t index = 0; index < node.operands.size(); ++index)
    description.operands.push_back({std::string(node.role(index)), nodes[node.operands[index]].tensor});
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
