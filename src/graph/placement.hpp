// Decides where each tensor lies, so that views and concatenations need as few copies as can be.
#pragma once

#include "graph/graph_data.hpp"

namespace strop::detail {

/// A tensor that steps read or write.
struct Slot {
  /// Whose memory holds it.
  enum class Home { caller, workspace, prepared };

  std::string name;
  Tensor tensor;  ///< `constant` if it is known once the constant inputs are.
  Home home;
  std::size_t base;         ///< The slot that owns the memory, which may be this one.
  std::int64_t offset = 0;  ///< In bytes, from that slot's element 0.
};

struct Placement {
  struct Copy {
    std::size_t from;
    std::size_t to;
  };

  std::vector<Slot> slots;  ///< One for each node, in their order, and then others.
  Readers readers;
  std::vector<std::vector<Copy>> copies;  ///< For each node.

  /// Adds a slot with memory of its own, in the workspace unless the tensor is constant.
  std::size_t add(std::string name, Tensor tensor);
};

Placement placement_of(std::span<const GraphNode> nodes);

}  // namespace strop::detail
