// The elementwise nodes: which there are, the types that they give, and their steps in a program.
#pragma once

#include "graph/node.hpp"

namespace strop::detail {

std::vector<NodeType> elementwise_types();

/// The operands that are no numbers, in order. There is at least one.
std::vector<std::size_t> tensor_operands(const GraphNode& node, std::span<const GraphNode> nodes);

/// Checks an elementwise node, and gives its tensor where nothing is declared.
Tensor elementwise_tensor(const GraphNode& node, std::span<const GraphNode> nodes);

/// Appends any but a batch norm. `load` gives the step of an operand, by its place among the nodes.
void append_steps(plugin::Program& program, const GraphNode& node, std::span<const GraphNode> nodes,
                  const std::function<int(std::size_t)>& load);

}  // namespace strop::detail
