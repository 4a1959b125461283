// Reshapes, expansions, transposes, flips, slices and concatenations, as strides and offsets.
#pragma once

#include "graph/node.hpp"

namespace strop::detail {

/// Some elements of another tensor. It starts this many of them from that tensor's element 0.
struct Window {
  Tensor tensor;
  std::int64_t offset = 0;
};

/// Checks a view's node. Its tensor is packed where strides cannot express it.
Tensor view_tensor(const GraphNode& node, std::span<const GraphNode> nodes);

/// What a node that is no concatenation sees of an operand that lies as `source` does, if strides can express that.
std::optional<Window> view_of(const GraphNode& node, const Tensor& source);

/// For each operand of a view that lies as `result` does, the window that it would fill, if there is one.
std::vector<std::optional<Window>> sources_of(const GraphNode& node, std::span<const GraphNode> nodes,
                                              const Tensor& result);

/// How often a resize repeats each pixel along each spatial dimension. Empty if it does anything else.
Dims repeats_of(const GraphNode& resize, const Tensor& source);

}  // namespace strop::detail
