#pragma once

#include <unordered_map>
#include <unordered_set>

#include "graph/node.hpp"

namespace strop::detail {

/// A graph's nodes, each after its operands and each with its tensor inferred. A call that throws changes nothing.
class GraphData {
 public:
  explicit GraphData(const GraphOptions& options);

  const GraphOptions& options() const { return options_; }
  std::span<const GraphNode> nodes() const { return nodes_; }

  /// Each gives a node's place among `nodes()`; `find` gives nothing where the others throw.
  std::optional<std::size_t> find(TensorId id) const;
  std::size_t index_of(TensorId id) const;
  std::size_t index_of(std::string_view name) const;
  bool has(const std::string& name) const { return by_name_.contains(name); }

  /// Gives the node a name and an id where it has none.
  TensorId add(GraphNode node, std::span<const TensorId> operands);
  /// For a node of another graph, whose operands have the tensors that they had there.
  void add_inferred(GraphNode node);
  TensorId mark_output(TensorId id, TensorSpec spec);
  /// Keeps the ids that the graph chooses clear of one that is yet to be declared.
  void reserve_id(TensorId id);
  void reserve(std::size_t count);

 private:
  void check_identity(const TensorSpec& spec, std::size_t index) const;
  void require_first_result(const GraphNode& node) const;
  void enter(std::size_t index);
  /// Infers a node's tensor again, and those of the later nodes that follow its type and layout.
  void infer_from(std::size_t index);

  GraphOptions options_;
  std::vector<GraphNode> nodes_;
  Readers readers_;  ///< Of each node.
  std::unordered_map<TensorId, std::size_t> by_id_;
  std::unordered_map<std::string, std::size_t> by_name_;
  std::unordered_set<TensorId> reserved_;
  TensorId last_chosen_ = 0;
};

}  // namespace strop::detail
