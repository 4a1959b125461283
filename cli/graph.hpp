// The commands that also take a graph file.
#pragma once

#include "commands.hpp"

namespace strop::cli {

/// Whether the workload is a graph file or a model. Refuses a graph among other files, and --save without a graph.
bool names_graph(const Options& options);

/// A row for each distinct step of a run, under the name of the first, and with their count.
formats::Workload steps_as_workload(const Options& options, const Setup& setup);

Exit explain_graph(const Options& options);
Exit compile_graph(const Options& options);
Exit run_graph(const Options& options);
Exit tune_graph(const Options& options);

template <Exit (*on_problems)(const Options&), Exit (*on_graph)(const Options&)>
Exit or_graph(const Options& options) {
  return names_graph(options) ? on_graph(options) : on_problems(options);
}

}  // namespace strop::cli
