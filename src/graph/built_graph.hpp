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
  /// From an input to the output that may take its place in memory.
  std::map<std::size_t, std::size_t> updated{};
};

/// Where the work on a graph's constants lies.
struct Prepared {
  std::vector<void*> addresses;   ///< Of each slot that is a base, and then of each step's own form of its weights.
  std::span<std::byte> buffer{};  ///< If they lie in one.
  std::vector<std::shared_ptr<void>> owners{};
};

/// Checks nothing.
void run_step(const GraphStep& step, std::span<void* const> addresses, void* prepared, void* scratch, Stream stream);

/// Whether an operand of a built step is read only to prepare it.
bool is_prepared(const GraphStep& step, std::size_t operand);

/// What a built graph's file adds to the graph.
struct Saved {
  std::map<std::string, SavedKernel> kernels;  ///< By their problems' keys. Empty if there is no file for this device.
  std::optional<Judge::Choices> choices;       ///< As its schedule had them.
};

/// Rewritten and with programs, unless these options leave no kernel for that, or a saved plan did without.
STROP_API Schedule schedule_for(const Graph& graph, const Device& device, const PlanOptions& options,
                                Fusion fusion = Fusion::on, const Saved& saved = {});

/// What a workspace limit bounds.
enum class Limited { graph, each_kernel };

STROP_API GraphPlan build_graph(const Graph& graph, const Device& device, const PlanOptions& options, Fusion fusion,
                                const Saved& saved, Limited limited = Limited::graph);

}  // namespace strop::detail
