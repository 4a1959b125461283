// Turns a graph's nodes into problems, and fuses all that one problem can take.
#pragma once

#include "graph/judge.hpp"
#include "graph/placement.hpp"

namespace strop::detail {

/// How far nodes join their neighbours. Not every family understands programs.
enum class Fusing : char { nothing, formulas, programs };

struct Schedule {
  GraphData graph;                        ///< As it is rewritten.
  std::optional<Judge::Choices> choices;  ///< What was accepted, unless nothing was to be rewritten.
  std::vector<Slot> slots;                ///< One for each node, in their order, and then others.
  std::vector<GraphStep> steps;
  /// For each step, the slot of each of its problem's operands. An operand may be another view of its slot, but starts
  /// at the same element.
  std::vector<std::vector<std::size_t>> operands;
};

/// Leaves out the nodes on which no output depends. Without a judge, nothing is rewritten.
Schedule schedule_of(const GraphData& graph, Fusing fusing, std::optional<Judge> judge = {});

}  // namespace strop::detail
