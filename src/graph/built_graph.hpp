#pragma once

#include "dispatch/saved_kernel.hpp"
#include "graph/schedule.hpp"

namespace strop::detail {

/// What the plans of one build share.
struct BuiltGraph {
  struct StepMemory {
    std::size_t scratch = 0;   ///< In the workspace.
    std::size_t prepared = 0;  ///< Of its kernel's own form of the weights, in the prepared buffer.
  };

  Graph graph;
  Device device;
  Fusion fusion;
  Schedule schedule;
  std::vector<std::size_t> offsets{};  ///< Of each slot that is a base, in its home.
  std::vector<StepMemory> memory{};
  std::size_t workspace_bytes = 0;
  std::size_t prepared_bytes = 0;
  bool has_constants = false;
  /// The caller's tensors that each call needs.
  std::vector<std::size_t> for_prepare{};
  std::vector<std::size_t> for_execute{};
};

/// Whether an operand of a built step is read only to prepare it.
bool is_prepared(const GraphStep& step, std::size_t operand);

/// By their problems' keys.
using SavedKernels = std::map<std::string, SavedKernel>;

/// With programs, unless these options leave no kernel for one, or a saved plan did without it.
STROP_API Schedule schedule_for(const Graph& graph, const Device& device, const PlanOptions& options,
                                Fusion fusion = Fusion::on, const SavedKernels& saved = {});

GraphPlan build_graph(const Graph& graph, const Device& device, const PlanOptions& options, Fusion fusion,
                      const SavedKernels& saved);

}  // namespace strop::detail
