// The command line: it parses the arguments and calls one command.
#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "graph.hpp"
#include "output.hpp"

namespace strop::cli {
namespace {

/// A subcommand, to which groups of options are added.
class Command {
 public:
  Command(CLI::App& program, Options& options, const char* name, const char* summary)
      : app_(program.add_subcommand(name, summary)), options_(options) {
    app_->add_flag("--json", options.json, "Print one JSON document");
    app_->add_option("--db", options.database, "The tuning database (STROP_DB)")->type_name("PATH");
  }

  CLI::App* operator->() const { return app_; }

  Command& workload() {
    app_->add_option("WORKLOAD", options_.workload, "Files, - for standard input, or words: gemm m=64 n=64 k=64")
        ->required();
    app_->add_flag_callback(
        "--constant", [&defaults = options_.defaults] { defaults.constant = true; },
        "Take B as constant where a row does not say");
    return *this;
  }

  Command& model() {
    app_->add_option("--input", options_.inputs, "Such as x=x.npy")->allow_extra_args(false)->type_name("NAME=FILE");
    app_->add_option("--shape", options_.shapes, "For a model: an input's, as ids=8x128, or a dimension's, as batch=8")
        ->allow_extra_args(false)
        ->type_name("NAME=SIZES");
    app_->add_option("--dtype", options_.dtype, "Convert an f32 model")->check(CLI::IsMember({"f32", "f16", "bf16"}));
    app_->add_flag("--tf32", options_.tf32, "Let a model's f32 products round their inputs to TF32");
    return *this;
  }

  Command& filters() {
    app_->add_option("--device", options_.device, "cpu, cuda:0, hip:0... By default the first GPU, else the CPU");
    app_->add_option("--engines", options_.engines, "native, vendor, or both")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::IsMember({"native", "vendor"}));
    app_->add_option("--kernel", options_.plan.kernel, "A family, or one candidate as family:config")
        ->type_name("NAME");
    app_->add_option("--kernel-set", options_.kernel_set, "Choose among these kernels alone")->type_name("FILE");
    return *this;
  }

  Command& architecture() {
    app_->add_option("--arch", options_.architecture, "Such as sm_90 or gfx942, in place of a device")
        ->excludes("--device");
    return *this;
  }

  Command& selection() {
    static const std::map<std::string, Select> policies{{"auto", Select::automatic},
                                                        {"heuristic", Select::heuristic},
                                                        {"priority", Select::priority},
                                                        {"tune", Select::tune}};
    PlanOptions& plan = options_.plan;
    app_->add_option_function<std::string>(
            "--select", [&plan](const std::string& name) { plan.select = policies.at(name); }, "The selection policy")
        ->check(CLI::IsMember(policies));
    app_->add_option("--workspace-limit", plan.workspace_limit, "In bytes")->check(CLI::NonNegativeNumber);
    app_->add_flag("--allow-nondeterministic", plan.allow_nondeterministic, "Admit kernels whose bits vary");
    app_->add_flag("--allow-dropped-nan", plan.allow_dropped_nan, "Admit kernels whose activation can lose a NaN");
    app_->add_flag("--allow-unstable", plan.allow_unstable, "Admit merges that can reorder equal keys");
    app_->add_flag("--allow-narrow-accumulator", plan.allow_narrow_accumulator, "Admit kernels that sum in 16 bits");
    app_->add_flag("--strict-nonfinite,!--no-strict-nonfinite", plan.strict_nonfinite,
                   "Leave out kernels that can spread a NaN, as by default, or admit them");
    return *this;
  }

  Command& budget() {
    Budget& budget = options_.plan.budget;
    app_->add_option("--budget-seconds", budget.seconds, "For all the tuning, which goes on until they are spent")
        ->check(CLI::NonNegativeNumber);
    app_->add_option("--budget", budget.evaluations, "Configs to try in each family")->check(CLI::PositiveNumber);
    return *this;
  }

  Command& tuning() {
    PlanOptions& plan = options_.plan;
    budget();
    app_->add_option_function<std::string>(
            "--strategy", [&plan](const std::string& name) { plan.strategy = parse_strategy(name).value(); },
            "By default bayesian where the space exceeds the budget")
        ->check(CLI::IsMember({"auto", "exhaustive", "random", "dual_annealing", "genetic", "bayesian"}));
    app_->add_option("--seed", plan.seed, "For the strategy")->check(CLI::NonNegativeNumber);
    app_->add_option("--timeout", options_.timeout_seconds,
                     "Seconds after which a candidate counts as hung (STROP_TIMEOUT)");
    app_->add_flag("--no-isolate", options_.in_process, "Run candidates in this process, not in a worker");
    return *this;
  }

  Command& benchmark(const char* page_option) {
    workload().model().filters().selection().tuning();
    app_->add_flag("--tune", options_.tune, "Tune first");
    app_->add_flag("--all", options_.all, "Measure and list every candidate");
    app_->add_option(page_option, options_.html, "Write the report, one page that opens offline")->type_name("FILE");
    app_->add_option("--csv", options_.csv, "Write the rows for a spreadsheet")->type_name("FILE");
    CLI::Option* compare =
        app_->add_option("--compare", options_.compare, "Fail if a row is slower than in this output of --json")
            ->type_name("OLD.json");
    app_->add_option("--tolerance", options_.tolerance_percent, "The least change that counts; by default 5")
        ->type_name("PERCENT")
        ->check(CLI::NonNegativeNumber)
        ->needs(compare);
    return *this;
  }

  Command& histories() {
    app_->add_option("--problem", options_.problem, "Only the problems whose key contains this")->type_name("TEXT");
    app_->add_option("--device", options_.device, "Only the devices whose name contains this")->type_name("TEXT");
    return *this;
  }

 private:
  CLI::App* app_;
  Options& options_;
};

void describe_search(Command command, Options& options) {
  command.tuning();
  CLI::Option* spec = command->add_option("SPEC", options.spec, "A kernel's spec, or a T1 file");
  command->add_option("--device", options.device,
                      "By default the first that suits the source; in a replayed database, part of a device's name");
  command->add_option("--set", options.constants, "Replace a constant of the spec")
      ->allow_extra_args(false)
      ->type_name("NAME=VALUE")
      ->needs(spec);
  command->add_option("--header", options.header, "Write the winner as a header")->type_name("FILE")->needs(spec);
  CLI::Option* dry_run =
      command->add_flag("--dry-run", options.dry_run, "Count the legal configs, and run nothing")->needs(spec);
  command->add_option("--arch", options.architecture, "Such as sm_90 or gfx942, in place of a device")->needs(dry_run);
  CLI::Option* replay = command->add_option("--replay", options.replay, "A Kernel Tuner cache, a T4 file or a database")
                            ->type_name("FILE")
                            ->excludes(spec);
  command->add_option("--repeats", options.repeats, "Runs, with one seed after another")
      ->check(CLI::PositiveNumber)
      ->needs(replay);
  command->add_option("--problem", options.problem, "In a replayed database, part of a problem's key")->needs(replay);
  command->add_option("--kernel", options.plan.kernel, "In a replayed database, one family")->needs(replay);
  CLI::Option* output = command->add_option("--output", options.output, "Write what was evaluated")->type_name("FILE");
  command->add_option("--format", options.format, "Of --output. By default db for *.db, t4 for *.t4.*, else cache")
      ->check(CLI::IsMember({"cache", "t4", "db"}))
      ->needs(output);
  command->add_flag("--all", options.all, "List every config that was measured");
}

int dispatch(int argc, char** argv) {
  Options options;
  CLI::App program("Strop picks, tunes and explains kernels, for single operations and whole models.", "strop");
  program.set_version_flag("--version", std::string(version()));
  program.require_subcommand(0, 1);
  Exit (*chosen)(const Options&) = nullptr;
  CLI::App* parent = &program;
  const auto add = [&](const char* name, Exit (*action)(const Options&), const char* summary) {
    Command command(*parent, options, name, summary);
    command->callback([&chosen, action] { chosen = action; });
    return command;
  };

  add("devices", devices, "List the devices and plug-ins, and why one did not load");
  add("kernels", kernels, "List the kernel families")
      .filters()
      .architecture()
      ->add_option("--op", options.operation, "Only those of this operation");
  add("list", list, "Show a workload's problems as they are read").workload();
  add("explain", or_graph<explain, explain_graph>, "Show the choice, its source, the ranking and each refusal")
      .workload()
      .model()
      .filters()
      .architecture()
      .selection()
      ->add_flag("--all", options.all, "Show the whole ranking");
  Command running = add("run", or_graph<run, run_graph>, "Run on .npy files or random data, and check the result");
  running.workload().model().filters().selection().tuning();
  running->add_option("--output", options.outputs, "Such as y=y.npy")->allow_extra_args(false)->type_name("NAME=FILE");
  running->add_flag("--fortran-order", options.npy_order.fortran, "Write the outputs with the first index fastest");
  running->add_flag("--big-endian", options.npy_order.big_endian, "Write the outputs in that byte order");
  Command tuning = add("tune", or_graph<tune, tune_graph>, "Find and store the fastest kernels");
  tuning.workload().model().filters().selection().tuning();
  tuning->add_option("--save", options.save, "For a graph or a model: write it, built, with its binaries")
      ->type_name("FILE");
  tuning->add_flag("--all", options.all, "List every candidate that was measured");
  tuning->add_option("--shard", options.shard, "Take every Nth search, from the Ith; I counts from 0")
      ->type_name("I/N");
  tuning->add_option("--bucket", options.buckets, "Search once for each power of two of these columns, such as m")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("COLUMN");
  add("bench", bench, "Time the best native kernel beside the best vendor kernel and the floor").benchmark("--html");
  add("report", report, "Write a page on a workload, on the JSON of a benchmark, or on what has been tuned")
      .benchmark("-o,--output,--html")
      ->get_option("WORKLOAD")
      ->required(false);
  add("compile", or_graph<compile, compile_graph>,
      "Fill the compile cache; with --select tune, for all that tuning would try")
      .workload()
      .model()
      .filters()
      .architecture()
      .selection()
      .budget();
  Command checking = add("check", check, "Run every family of a device on edge cases, against the CPU's reference");
  checking.workload().filters()->get_option("WORKLOAD")->required(false);
  checking->add_flag("--all", options.all, "Every config, and not only the default one");
  describe_search(add("search", search, "Tune a kernel of your own, or replay a recorded search"), options);

  parent = program.add_subcommand("db", "Look after the tuning database")->require_subcommand(1);
  parent->add_flag("--json", options.json, "Print one JSON document");
  parent->add_option("--db", options.database, "The tuning database (STROP_DB)")->type_name("PATH");
  add("list", list_database, "Show the kernel that each problem gets")
      .histories()
      ->add_flag("--all", options.all, "And every record");
  Command exporting = add("export", export_database, "Write the records as JSON, or the winners as a C++ header");
  exporting.histories()->add_option("FILE,--output", options.output, "By default standard output");
  exporting->add_option("--format", options.format, "By default json")->check(CLI::IsMember({"json", "header"}));
  exporting->add_option("--namespace", options.name_space, "Of a header; by default strop_defaults");
  add("import", import_database, "Add exported records")->add_option("FILE", options.files, "Files, or -")->required();
  add("merge", merge_databases, "Add other databases' records")
      .histories()
      ->add_option("DATABASE", options.files)
      ->required();
  Command pruning = add("prune", prune_database, "Remove records; by default the superseded ones");
  pruning.histories()->add_flag("--superseded", options.pruning.superseded,
                                "Those of a version that a later search replaced");
  pruning->add_flag("--losers", options.pruning.losers, "Those that passed, but were no finalists");
  pruning->add_option("--older-than", options.pruning.older_than_days, "Those of this age")->type_name("DAYS");
  add("check", check_database, "Look for damage");

  try {
    program.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return program.exit(error) == 0 ? done : bad_input;
  }
  if (chosen != nullptr) return chosen(options);
  fmt::print(stderr, "{}", program.help());
  return bad_input;
}

void finish_output() {
  if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category());
  if (std::ferror(stdout) != 0) throw Error(ErrorCode::io_failed, "some of it was not written");
}

}  // namespace
}  // namespace strop::cli

int main(int argc, char** argv) {
  using strop::ErrorCode;
  try {
    const int status = strop::cli::dispatch(argc, argv);
    strop::cli::finish_output();
    return status;
  } catch (const std::exception& error) {
    const char* place = std::ferror(stdout) != 0 ? "standard output: " : "";
    (void)std::fprintf(stderr, "strop: %s%s\n", place, strop::cli::printable(error.what(), true).c_str());
    const auto* own = dynamic_cast<const strop::Error*>(&error);
    const bool refused =
        own != nullptr && (own->code() == ErrorCode::invalid_argument || own->code() == ErrorCode::unsupported);
    return refused ? strop::cli::bad_input : strop::cli::failed;
  }
}
