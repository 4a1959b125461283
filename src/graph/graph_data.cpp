#include "graph/graph_data.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "problem/fail.hpp"
#include "problem/layout.hpp"

namespace strop::detail {

GraphData::GraphData(const GraphOptions& options) : options_(options) {
  validated({"graph", "dtype"}, {options.dtype.value_or(f32)});
  validated({"graph", "intermediate_dtype"}, {options.intermediate_dtype.value_or(f32)});
}

std::optional<std::size_t> GraphData::find(TensorId id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? std::nullopt : std::optional(found->second);
}

std::size_t GraphData::index_of(TensorId id) const {
  if (const std::optional<std::size_t> index = find(id)) return *index;
  reject("graph: no tensor has the id {}", id);
}

std::size_t GraphData::index_of(std::string_view name) const {
  const auto found = by_name_.find(std::string(name));
  if (found == by_name_.end()) reject("graph: no tensor is named '{}'", name);
  return found->second;
}

void GraphData::reserve_id(TensorId id) { reserved_.insert(id); }

void GraphData::reserve(std::size_t count) {
  nodes_.reserve(count);
  readers_.reserve(count);
  by_id_.reserve(count);
  by_name_.reserve(count);
  reserved_.reserve(count);
}

void GraphData::check_identity(const TensorSpec& spec, std::size_t index) const {
  const auto control = std::ranges::find_if(spec.name, [](unsigned char letter) { return letter < ' '; });
  if (control != spec.name.end()) {
    reject("graph: the name that starts with '{}' holds a control character", std::string(spec.name.begin(), control));
  }
  if (const auto named = by_name_.find(spec.name); named != by_name_.end() && named->second != index) {
    reject("graph: two tensors are named '{}'", spec.name);
  }
  if (const std::optional<std::size_t> holder = find(*spec.id); holder && *holder != index) {
    reject("graph: {} is given the id {}, which {} has", spec.name, *spec.id, nodes_[*holder].name());
  }
}

void GraphData::require_first_result(const GraphNode& node) const {
  for (const std::size_t reader : readers_[node.operands[0]]) {
    const GraphNode& other = nodes_[reader];
    if (other.kind() == NodeKind::result && other.settings.attributes == node.settings.attributes)
      reject("graph: {} is the same result as {}", node.name(), other.name());
  }
}

void GraphData::enter(std::size_t index) {
  by_id_[*nodes_[index].declared.id] = index;
  by_name_[nodes_[index].name()] = index;
}

TensorId GraphData::add(GraphNode node, std::span<const TensorId> operands) {
  TensorSpec& declared = node.declared;
  for (std::size_t number = nodes_.size(); declared.name.empty(); ++number) {
    std::string name = fmt::format("{}#{}", node.type->name, number);
    if (!by_name_.contains(name)) declared.name = std::move(name);
  }
  for (const TensorId id : operands) {
    if (!find(id)) reject("graph: {} reads the id {}, which no tensor has", declared.name, id);
    node.operands.push_back(index_of(id));
  }
  const auto has_bytes = [this](std::size_t each) { return is_byte_type(nodes_[each].tensor.dtype); };
  if (node.is("matmul") && std::ranges::any_of(node.operands, has_bytes))
    node.type = find_named(node_types(), "scaled_matmul");
  TensorId chosen = last_chosen_;
  while (!declared.id) {
    --chosen;
    if (!find(chosen) && !reserved_.contains(chosen)) declared.id = chosen;
  }
  check_identity(declared, nodes_.size());
  node.tensor = infer_tensor(node, nodes_, options_);
  if (node.kind() == NodeKind::result) require_first_result(node);

  last_chosen_ = chosen;
  add_inferred(std::move(node));
  return *nodes_.back().declared.id;
}

void GraphData::add_inferred(GraphNode node) {
  for (const std::size_t operand : node.operands) readers_[operand].push_back(nodes_.size());
  readers_.emplace_back();
  nodes_.push_back(std::move(node));
  enter(nodes_.size() - 1);
}

void GraphData::infer_from(std::size_t index) {
  for (std::set<std::size_t> due{index}; !due.empty(); due.erase(due.begin())) {
    const std::size_t next = *due.begin();
    const Tensor tensor = infer_tensor(nodes_[next], nodes_, options_);
    const bool changed = tensor != std::exchange(nodes_[next].tensor, tensor);
    for (const std::size_t reader : readers_[next]) {
      if (changed || nodes_[reader].kind() == NodeKind::result) due.insert(reader);
    }
  }
}

TensorId GraphData::mark_output(TensorId id, TensorSpec spec) {
  const std::size_t index = index_of(id);
  const GraphNode before = nodes_[index];
  if (before.kind() == NodeKind::input) reject("graph: {} is an input, so it cannot be an output", before.name());
  if (before.output) reject("graph: {} is an output already", before.name());
  if (spec.name.empty()) spec.name = before.name();
  if (!spec.id) spec.id = id;
  check_identity(spec, index);

  nodes_[index].declared = spec;
  nodes_[index].output = true;
  try {
    infer_from(index);
  } catch (const Error&) {
    nodes_[index].declared = before.declared;
    nodes_[index].output = false;
    infer_from(index);
    throw;
  }
  by_id_.erase(id);
  by_name_.erase(before.name());
  enter(index);
  return *spec.id;
}

}  // namespace strop::detail
