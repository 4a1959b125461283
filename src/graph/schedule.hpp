// Turns a graph's nodes into problems, and fuses each chain that one problem can take.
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
};

struct Schedule {
  std::vector<Slot> slots;  ///< One for each node, in their order, then the folded factors.
  std::vector<GraphStep> steps;
  /// For each step, the slot of each of its problem's operands. The last is the output's. An operand may be another
  /// view of its slot, but starts at the same element.
  std::vector<std::vector<std::size_t>> operands;
};

/// Leaves out the nodes on which no output depends.
Schedule schedule_of(const GraphData& graph, Fusion fusion);

}  // namespace strop::detail
