#include "graph/rewrite/rewriting.hpp"

#include "problem/fail.hpp"

namespace strop::detail {

GraphWriter::GraphWriter(const GraphData& old) : old_(old), graph_(old.options()), places_(old.nodes().size()) {
  graph_.reserve(2 * old.nodes().size());
  for (const GraphNode& node : old.nodes()) graph_.reserve_id(*node.declared.id);
}

GraphNode draft(std::string_view op, std::vector<std::size_t> operands, std::vector<Attribute> attributes) {
  const NodeType* type = find_named(node_types(), op);
  return {.type = type != nullptr ? type : find_named(fused_types(), op),
          .settings = {.operation = std::string(op), .attributes = std::move(attributes)},
          .operands = std::move(operands)};
}

GraphNode GraphWriter::copy(std::size_t old) const {
  GraphNode node = old_.nodes()[old];
  for (std::size_t& operand : node.operands) operand = places_[operand];
  return node;
}

std::size_t GraphWriter::add(GraphNode node) {
  do node.declared.name = fmt::format("{}/{}", helped_, ++helpers_);
  while (old_.has(node.name()) || graph_.has(node.name()));
  node.declared.id.reset();
  node.output = false;
  if (!node.stands_for) node.stands_for.emplace();
  graph_.add(std::move(node), {});
  return graph_.nodes().size() - 1;
}

std::size_t GraphWriter::add(GraphNode node, DType dtype) {
  node.declared.dtype = dtype;
  return add(std::move(node));
}

std::size_t GraphWriter::number(float value) {
  GraphNode node = draft("number", {});
  node.settings.scalars = {{"value", value}};
  return add(std::move(node));
}

Rewriting::Rewriting(const GraphData& graph)
    : graph_(graph), readers_(readers_of(graph.nodes())), constant_(constants_of(graph.nodes(), readers_)) {
  for (std::size_t index = 0; index < nodes().size(); ++index) {
    if (nodes()[index].output || !readers(index).empty()) needed_.push_back(index);
  }
}

Description Rewriting::problem(std::size_t index) const {
  const GraphNode& node = nodes()[index];
  const Schema& schema = *node.type->schema;
  Description description = description_of(node, nodes());
  for (std::size_t at = 0; at < node.operands.size(); ++at)
    description.operands[at].tensor.constant = node.role(at) == schema.preparable() && is_constant(node.operands[at]);
  set_operand(description, schema.main_output(), node.tensor);
  if (graph_.options().tf32 && schema.attribute("tf32") != nullptr) set_attribute(description, {"tf32", {1}});
  return description;
}

Description Rewriting::pointwise(const Tensor& out, const Tensor& x, const std::optional<Tensor>& other) {
  Description description{"pointwise", {{"x", x}, {"out", out}}};
  if (other) set_operand(description, "scale", *other);
  return description;
}

std::vector<std::string> Rewriting::names(std::vector<std::size_t> indices) const {
  std::ranges::sort(indices);
  indices.erase(std::unique(indices.begin(), indices.end()), indices.end());
  std::vector<std::string> all;
  for (const std::size_t index : indices) std::ranges::copy(nodes()[index].names(), std::back_inserter(all));
  return all;
}

void Rewriting::replace(std::size_t index, Edit edit, std::vector<std::size_t> absorbed) {
  absorbed.push_back(index);
  edits_[index] = {std::move(edit), std::move(absorbed)};
}

void Rewriting::write(GraphWriter& writer, std::size_t index) const {
  const GraphNode& old = nodes()[index];
  GraphNode node = writer.copy(index);
  if (const auto found = edits_.find(index); found != edits_.end()) {
    const auto& [edit, absorbed] = found->second;
    writer.helped_ = old.name();
    writer.helpers_ = 0;
    node = edit(writer);
    const std::optional<Layout> layout = node.declared.layout;
    node.declared = old.declared;
    node.declared.dtype = old.tensor.dtype;
    if (layout) node.declared.layout = layout, node.declared.strides.clear();
    node.output = old.output;
    if (!node.stands_for) node.stands_for = names(absorbed);
  }
  if (old.output) {
    node.declared.dtype = old.tensor.dtype;
    node.declared.strides = old.tensor.strides;
    node.declared.layout.reset();
  }
  const auto is_as_before = [&](std::size_t operand) { return writer.tensor(writer(operand)) == tensor(operand); };
  if (!edits_.contains(index) && old.kind() != NodeKind::result && std::ranges::all_of(old.operands, is_as_before)) {
    writer.graph_.add_inferred(std::move(node));
  } else {
    writer.graph_.add(std::move(node), {});
  }
  writer.places_[index] = writer.graph_.nodes().size() - 1;
}

// The constants go first, so that an edit can use those of later nodes.
std::optional<GraphData> Rewriting::finish() const {
  if (edits_.empty()) return std::nullopt;
  GraphWriter writer(graph_);
  for (const bool constants : {true, false}) {
    for (std::size_t index = 0; index < nodes().size(); ++index) {
      const bool kept = nodes()[index].kind() == NodeKind::input || nodes()[index].output || !readers(index).empty();
      if (kept && is_constant(index) == constants) write(writer, index);
    }
  }
  return std::move(writer.graph_);
}

void set_operand(Description& description, std::string_view role, Tensor tensor) {
  std::erase_if(description.operands, [&](const Operand& each) { return each.name == role; });
  description.operands.push_back({std::string(role), std::move(tensor)});
}

void set_attribute(Description& description, Attribute attribute) {
  std::erase_if(description.attributes, [&](const Attribute& each) { return each.name == attribute.name; });
  description.attributes.push_back(std::move(attribute));
}

}  // namespace strop::detail
