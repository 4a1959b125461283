#pragma once

#include "problem/fail.hpp"
#include "problem/problem_data.hpp"
#include "strop/graph_plan.hpp"

namespace strop::detail {

/// How a step appears in errors and tables: `conv1+norm1+relu1`.
inline std::string label_of(const GraphStep& step) {
  return step.nodes.empty() ? step.name : fmt::to_string(fmt::join(step.nodes, "+"));
}

/// Runs `action`, and puts what `label` gives before the message of any error.
auto naming(auto label, auto action) try { return action(); } catch (const Error& error) {
  fail(error.code(), "graph: {}: {}", label(), error.what());
}

/// Whether a step only folds constant factors, of which a table need not speak.
inline bool is_routine(const GraphStep& step) { return step.once && step.nodes.empty(); }

/// What a graph's options mean for one of its steps.
inline PlanOptions options_for(const GraphStep& step, PlanOptions options) {
  if (!step.problem.data().schema->product) {
    options.kernel.clear();
    options.kernel_set.reset();
    options.engines = Engines::all;
    options.heuristic = nullptr;
  }
  if (step.once) {
    options.workspace_limit = 0;  // `prepare` takes no workspace.
    if (options.select == Select::tune) options.select = Select::automatic;
  }
  return options;
}

}  // namespace strop::detail
