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
  std::optional<std::vector<std::string>> stands_for{};  ///< After a rewrite: the user's nodes whose work it does.
  unsigned skipped = 0;  ///< A bit for each of the type's optional inputs that is left out before a later one.

  /// Of the operand in this place.
  std::string_view role(std::size_t at) const {
    for (std::size_t input = 0; input <= at; ++input) at += skipped >> input & 1U;
    return type->inputs[at];
  }

  const std::string& name() const { return declared.name; }
  NodeKind kind() const { return type->kind; }
  bool is(std::string_view op) const { return type->name == op; }
  float scalar(const ScalarSchema& which) const { return settings.scalar(which.name).value_or(which.usual); }
  std::optional<float> number() const {
    return kind() == NodeKind::number ? std::optional(scalar(type->scalars[0])) : std::nullopt;
  }
  std::vector<std::string> names() const { return stands_for.value_or(std::vector{name()}); }
  /// What `explain` calls it.
  const std::string& label() const { return stands_for && !stands_for->empty() ? stands_for->back() : name(); }
};

/// Of each node: those on which an output depends, in order.
using Readers = std::vector<std::vector<std::size_t>>;

Readers readers_of(std::span<const GraphNode> nodes);

/// Whether each node is known once the constant inputs are.
std::vector<bool> constants_of(std::span<const GraphNode> nodes, const Readers& readers);

/// An operation's node with its inputs, and no output.
Description description_of(const GraphNode& node, std::span<const GraphNode> nodes);

/// Checks a node against the earlier ones, and gives its tensor.
Tensor infer_tensor(const GraphNode& node, std::span<const GraphNode> nodes, const GraphOptions& options);

}  // namespace strop::detail
