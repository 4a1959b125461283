// The commands, and the options that the command line gives them.
#pragma once

#include "formats/workload.hpp"
#include "strop/strop.hpp"

namespace strop::cli {

enum Exit { done = 0, failed = 1, bad_input = 2 };

struct Options {
  std::vector<std::string> workload;
  bool json = false;
  std::string device;
  std::string architecture;
  std::string database;
  std::string kernel_set;
  std::vector<std::string> engines;
  formats::RowDefaults defaults;
  PlanOptions plan;
  std::string operation;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  bool tune = false;
  bool all = false;
};

/// What the options open.
struct Setup {
  explicit Setup(const Options& options);

  Context context;
  Device device;
  PlanOptions plan;
};

/// Prints the reader's warnings.
std::vector<formats::Row> read_rows(const Options& options);

Exit devices(const Options& options);
Exit kernels(const Options& options);
Exit list(const Options& options);
Exit explain(const Options& options);
Exit compile(const Options& options);
Exit run(const Options& options);
Exit tune(const Options& options);
Exit bench(const Options& options);

}  // namespace strop::cli
