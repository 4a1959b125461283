// The nodes that no kernel knows, since others say the same. rewrite/composites.cpp expands them.
#pragma once

#include "graph/node.hpp"

namespace strop::detail {

/// How far a roll moves each dimension: at least 0, and less than its size.
Dims shifts_of(const GraphNode& roll, const Dims& shape);

/// Checks such a node, and gives its tensor.
Tensor composite_tensor(const GraphNode& node, std::span<const GraphNode> nodes);

}  // namespace strop::detail
