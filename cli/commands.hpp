// The commands, and the options that the command line gives them.
#pragma once

#include "formats/npy.hpp"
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
  formats::NpyOrder npy_order;
  std::vector<std::string> shapes;
  std::string dtype;
  bool tf32 = false;
  bool tune = false;
  bool all = false;
  std::string html;
  std::string csv;
  std::string compare;
  double tolerance_percent = 5;
  bool in_process = false;
  std::optional<double> timeout_seconds;
  std::vector<std::string> buckets;
  std::string shard;
  std::string spec;
  std::string replay;
  std::vector<std::string> constants;
  std::uint64_t repeats = 1;
  bool dry_run = false;
  std::string header;
  std::string save;
  std::string output;
  std::string format;
  std::string name_space;
  std::string problem;
  std::vector<std::string> files;
  Pruning pruning;
};

Context open_context(const Options& options);

/// What the options open.
struct Setup {
  explicit Setup(const Options& options);

  Context context;
  Device device;
  PlanOptions plan;
};

/// Prints the reader's warnings and skips, as the two that follow do.
void print_notes(const formats::Workload& workload);
formats::Workload read_workload(const Options& options, formats::Workload::Observer observer = {});
std::vector<formats::Row> read_rows(const Options& options);

Exit devices(const Options& options);
Exit kernels(const Options& options);
Exit list(const Options& options);
Exit explain(const Options& options);
Exit compile(const Options& options);
Exit run(const Options& options);
Exit check(const Options& options);
Exit tune(const Options& options);
Exit bench(const Options& options);
Exit report(const Options& given);
Exit search(const Options& options);
Exit list_database(const Options& options);
Exit export_database(const Options& options);
Exit import_database(const Options& options);
Exit merge_databases(const Options& options);
Exit prune_database(const Options& options);
Exit check_database(const Options& options);

}  // namespace strop::cli
