// A graph's nodes, and the tensors that they give.
#pragma once

#include "graph/node_type.hpp"
#include "strop/graph.hpp"

namespace strop::detail {

struct GraphNode {
  const NodeType* type = &input_type();
  TensorSpec declared{};                ///< In a graph, always with a name and an id.
  Description settings{};               ///< Only its attributes and scalars count.
  std::vector<std::size_t> operands{};  ///< Earlier nodes.
  bool output = false;
  Tensor tensor{};  ///< With explicit strides. Where it is no input or output, a schedule may choose others.

  const std::string& name() const { return declared.name; }
  NodeKind kind() const { return type->kind; }
  bool is(std::string_view op) const { return type->name == op; }
  float scalar(const ScalarSchema& which) const { return settings.scalar(which.name).value_or(which.usual); }
};

/// The tensors that can flow through an elementwise node. If there is one, it stands twice.
std::pair<std::size_t, std::size_t> tensor_operands(const GraphNode& node, std::span<const GraphNode> nodes);

/// An operation's node with its inputs, and no output.
Description description_of(const GraphNode& node, std::span<const GraphNode> nodes);

/// Checks a node against the earlier ones, and gives its tensor.
Tensor infer_tensor(const GraphNode& node, std::span<const GraphNode> nodes, const GraphOptions& options);

}  // namespace strop::detail
