#include "graph/node_type.hpp"

#include "graph/elementwise.hpp"
#include "operations/list.hpp"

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
                {.name = "flip", .kind = NodeKind::view, .inputs = {"x"}, .attributes = {{"axes"}}},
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
                {.name = "roll", .kind = NodeKind::composite, .inputs = {"x"}, .attributes = {{"shifts"}, {"axes"}}},
                {.name = "triangle",
                 .kind = NodeKind::composite,
                 .inputs = {"x"},
                 .least_inputs = 0,
                 .attributes = {{"shape"}, {"upper", AttributeSchema::Kind::flag}, {"diagonal", integer}}}});
  std::ranges::move(elementwise_types(), std::back_inserter(types));
  return types;
}

}  // namespace

std::optional<unsigned> NodeType::skipped_among(std::vector<bool> present) const {
  while (!present.empty() && !present.back()) present.pop_back();
  if (present.size() < least_inputs || present.size() > most_inputs) return std::nullopt;
  unsigned skipped = 0;
  for (std::size_t input = 0; input < present.size(); ++input) {
    if (present[input]) continue;
    if (schema == nullptr || input < least_inputs) return std::nullopt;
    skipped |= 1U << input;
  }
  return skipped;
}

std::span<const NodeType> node_types() {
  static const std::vector<NodeType> types = all_types();
  return types;
}

std::span<const NodeType> fused_types() {
  static const std::array types{NodeType{.name = "gated_matmul",
                                         .kind = NodeKind::operation,
                                         .inputs = {"a", "b", "bias"},
                                         .schema = &schema_named("gemm")},
                                NodeType{.name = "scaled_conv",
                                         .kind = NodeKind::operation,
                                         .inputs = {"x", "w", "x_scale"},
                                         .schema = &schema_named("conv")}};
  return types;
}

const NodeType& input_type() {
  static const NodeType type{"input", NodeKind::input};
  return type;
}

}  // namespace strop::detail
