#include "graph/node_type.hpp"

#include "operations/list.hpp"
#include "problem/epilogue.hpp"
#include "strop/plugin/program_text.hpp"

namespace strop::detail {
namespace {

NodeType type_of(const Schema& schema) {
  NodeType type{.name = schema.node, .kind = NodeKind::operation, .schema = &schema};
  for (const OperandSchema& operand : schema.operands) {
    if (operand.output || operand.fused) continue;
    type.inputs.push_back(operand.name);
    type.most_inputs = type.inputs.size();
    if (operand.required()) type.least_inputs = type.inputs.size();
  }
  std::ranges::remove_copy(schema.attributes, std::back_inserter(type.attributes), true, &AttributeSchema::fused);
  std::ranges::remove_copy(schema.scalars, std::back_inserter(type.scalars), true, &ScalarSchema::fused);
  return type;
}

std::vector<NodeType> all_types() {
  using plugin::Op;
  constexpr auto integer = AttributeSchema::Kind::integer;
  std::vector<NodeType> types;
  for (const Schema* schema : schemas()) {
    if (!schema->node.empty()) types.push_back(type_of(*schema));
  }
  types.insert(types.end(),
               {{.name = "result",
                 .kind = NodeKind::result,
                 .inputs = {"node"},
                 .attributes = {{"output", AttributeSchema::Kind::word}}},
                {.name = "reshape", .kind = NodeKind::view, .inputs = {"x"}, .attributes = {{"shape"}}},
                {.name = "expand", .kind = NodeKind::view, .inputs = {"x"}, .attributes = {{"shape"}}},
                {.name = "transpose", .kind = NodeKind::view, .inputs = {"x"}, .attributes = {{"order"}}},
                {.name = "slice",
                 .kind = NodeKind::view,
                 .inputs = {"x"},
                 .attributes = {{"axis", integer}, {"begin", integer}, {"end", integer}, {"step", integer}}},
                {.name = "concatenate",
                 .kind = NodeKind::view,
                 .inputs = {"one piece or more"},
                 .most_inputs = SIZE_MAX,
                 .attributes = {{"axis", integer}}},
                {.name = "number", .kind = NodeKind::number, .scalars = {{"value"}}},
                {.name = "batch_norm",
                 .kind = NodeKind::elementwise,
                 .inputs = {"x", "scale", "bias", "mean", "variance"},
                 .scalars = {{"epsilon", 1e-5F}}}});
  for (const Op step : {Op::negate, Op::abs, Op::sqrt, Op::exp, Op::log, Op::tanh, Op::erf, Op::sin, Op::cos})
    types.push_back(
        {.name = name_in(plugin::op_names, step), .kind = NodeKind::elementwise, .inputs = {"x"}, .step = step});
  for (const Op step : {Op::add, Op::subtract, Op::multiply, Op::divide, Op::power, Op::minimum, Op::maximum})
    types.push_back(
        {.name = name_in(plugin::op_names, step), .kind = NodeKind::elementwise, .inputs = {"a", "b"}, .step = step});
  for (const std::string_view name : activation_names) {
    const Op step = plugin::op_of(*parse_activation(name));
    types.push_back({.name = name, .kind = NodeKind::elementwise, .inputs = {"x"}, .step = step});
    if (step == Op::leaky_relu) types.back().scalars = {slope_scalar};
  }
  return types;
}

}  // namespace

std::span<const NodeType> node_types() {
  static const std::vector<NodeType> types = all_types();
  return types;
}

const NodeType& input_type() {
  static const NodeType type{"input", NodeKind::input};
  return type;
}

}  // namespace strop::detail
