// strop search: tunes a user's own kernel, or replays a recorded search.
#include <fmt/format.h>

#include <set>

#include "formats/cells.hpp"
#include "formats/header.hpp"
#include "formats/packed_file.hpp"
#include "formats/recording.hpp"
#include "output.hpp"
#include "output_files.hpp"
#include "problem/fail.hpp"
#include "runtime/json.hpp"

namespace strop::cli {
namespace {

using detail::reject;
using formats::Recording;
using formats::RecordingFormat;

RecordingFormat output_format(const Options& options) {
  const std::string name = formats::lower_case(std::filesystem::path(options.output).filename().string());
  const bool guessed = options.format.empty();
  if (guessed ? name.ends_with(".db") : options.format == "db") return RecordingFormat::database;
  if (guessed ? name.find(".t4.") != std::string::npos : options.format == "t4") return RecordingFormat::t4;
  return RecordingFormat::cache;
}

/// A recording in a database is added to what is there, where the others replace it.
void check_search_outputs(const Options& options, std::vector<detail::KeptFile> kept = {}) {
  std::ranges::copy(input_files(options), std::back_inserter(kept));
  if (output_format(options) != RecordingFormat::database || options.output.empty())
    return check_outputs(options, {options.output, options.header}, kept);
  detail::require_distinct(options.output, kept);
  kept.push_back({options.output, "both this output and another"});
  check_outputs(options, {options.header}, kept);
  DatabaseFile(options.output, DatabaseFile::Mode::create).add({});
}

/// What spec and replay both report of a run. Times are in milliseconds, as in the recordings.
Json run_of(const Tuning& tuning, const Recording::Entry* best, bool all) {
  Json run{{"best_time", nullptr},
           {"best_config", nullptr},
           {"evaluations", tuning.evaluations},
           {"failures", std::ranges::count(tuning.measurements, false, &Measurement::ok)}};
  if (best != nullptr) {
    run.update({{"best_time", best->score},
                {"best_config", to_json(best->config)},
                {"kernel", best->result.kernel},
                {"us", best->result.us},
                {"spread", best->result.spread}});
    flag_noise(run, best->result.spread);
  }
  for (const Measurement& measurement : tuning.measurements) {
    if (all) run["candidates"].push_back(to_json(measurement));
  }
  return run;
}

Exit status_of(const Json& runs) {
  if (std::ranges::none_of(runs, [](const Json& run) { return run["best_time"].is_null(); })) return done;
  fmt::print(stderr, "strop: a search ended with no config that passed\n");
  return failed;
}

/// A recording as a space whose configs can be looked up one by one. Of two results for a config, the later counts.
class Replay {
 public:
  explicit Replay(const Recording& recording)
      : recording_(recording), space_(recording.space()), entries_(space_.size()) {
    for (const Recording::Entry& entry : recording.entries) entries_[space_.find(entry.config).value()] = &entry;
  }

  const Space& space() const { return space_; }
  const Recording::Entry& at(const Config& config) const { return *entries_[space_.find(config).value()]; }

  std::optional<double> optimum() const {
    const Recording::Entry* best = std::ranges::min(
        entries_, {}, [&](const auto* entry) { return std::pair(!entry->result.ok(), recording_.cost_of(*entry)); });
    return best->result.ok() ? std::optional(best->score) : std::nullopt;
  }

 private:
  const Recording& recording_;
  Space space_;
  std::vector<const Recording::Entry*> entries_;
};

Exit replay(const Options& options) {
  const Recording recording =
      formats::read_recording(options.replay, {options.problem, options.device}, options.plan.kernel);
  for (const std::string& warning : recording.warnings)
    fmt::print(stderr, "strop: warning: {}: {}\n", options.replay, warning);
  check_search_outputs(options);
  const Replay source(recording);
  const std::optional<double> optimum = source.optimum();

  Json runs = Json::array();
  Recording seen{recording.device, recording.kernel, {}, {}, recording.objective, recording.maximises};
  std::set<const Recording::Entry*> written;
  double fractions = 0;
  for (std::uint64_t repeat = 0; repeat < options.repeats; ++repeat) {
    const Recording::Entry* best = nullptr;
    const auto look_up = [&](const Config& config) {
      const Recording::Entry& entry = source.at(config);
      if (entry.result.ok() && (best == nullptr || recording.cost_of(entry) < recording.cost_of(*best))) best = &entry;
      if (!options.output.empty() && written.insert(&entry).second) seen.entries.push_back(entry);
      Measurement result = entry.result;
      if (recording.objective != "time") result.us = recording.cost_of(entry);
      return result;
    };
    const std::uint64_t seed = options.plan.seed + repeat;
    const Tuning tuning = strop::search(source.space(), look_up, {options.plan.strategy, options.plan.budget, seed});
    const double fraction = best == nullptr          ? 0
                            : best->score == optimum ? 1
                            : recording.maximises    ? best->score / optimum.value()
                                                     : optimum.value() / best->score;
    runs.emplace_back(run_of(tuning, best, options.all)).update({{"seed", seed}, {"fraction_of_optimum", fraction}});
    fractions += fraction;
  }
  if (!options.output.empty()) formats::write_recording(options.output, seen, output_format(options));

  const double mean = fractions / static_cast<double>(options.repeats);
  if (options.json) {
    print_json({{"kernel", recording.kernel},
                {"model", recording.device},
                {"configs", source.space().size()},
                {"objective", recording.objective},
                {"optimum", optimum ? Json(*optimum) : Json()},
                {"strategy", name_of(options.plan.strategy)},
                {"mean_fraction_of_optimum", mean},
                {"runs", runs}});
  } else {
    print_table(runs, {{"seed", "seed", "{:.0f}"},
                       {"evaluations", "evaluations", "{:.0f}"},
                       {"failures", "failures", "{:.0f}"},
                       {recording.objective == "time" ? "best ms" : "best", "best_time", "{:.4f}"},
                       {"of optimum", "fraction_of_optimum", "{:.3f}"},
                       {"config", "kernel"}});
    print_candidates(runs, "seed");
    fmt::print("optimum ÷ best found: {:.3f} on average, among {} configs\n", mean, source.space().size());
  }
  return status_of(runs);
}

/// One for each type.
std::vector<KernelSpec> read_specs(const Options& options) {
  Config constants;
  for (const std::string& setting : options.constants) {
    const Config given = Config::parse(setting);
    for (const auto& [name, value] : given.entries()) constants.set(name, value);
  }
  KernelSpec spec = KernelSpec::load(options.spec, constants);
  std::vector<KernelSpec> specs;
  specs.reserve(spec.types.size());
  for (const std::string& type : spec.types) specs.push_back(spec.with_type(type));
  if (specs.empty()) specs.push_back(std::move(spec));
  return specs;
}

/// Needs neither the source nor its device.
Exit count_configs(const Options& options, const std::vector<KernelSpec>& specs) {
  const Target target = Setup(options).device.target();
  Json spaces = Json::array();
  for (const KernelSpec& spec : specs) {
    const Space space = spec.space(target);
    std::size_t combinations = 1;
    for (const Parameter& parameter : space.parameters()) combinations *= parameter.values.size();
    const std::optional<std::size_t> usual = space.default_index();
    spaces.push_back({{"type", spec.types.empty() ? Json() : Json(spec.types.front())},
                      {"combinations", combinations},
                      {"configs", space.size()},
                      {"default", usual ? Json(space.at(*usual).to_string()) : Json()}});
  }
  if (options.json) {
    print_json({{"architecture", target.architecture}, {"spaces", spaces}});
  } else {
    print_table(spaces, {{"type", "type"},
                         {"combinations", "combinations", "{:.0f}"},
                         {"legal configs", "configs", "{:.0f}"},
                         {"default", "default"}});
  }
  return done;
}

void print_runs(const Json& runs, bool all) {
  constexpr std::size_t shown_failures = 8;
  print_table(runs, {{"type", "type"},
                     {"µs", "us", "{:.2f}"},
                     {"spread", "spread", "{:.3f}"},
                     {"timed", "evaluations", "{:.0f}"},
                     {"failures", "failures", "{:.0f}"},
                     {"kernel", "kernel"},
                     {"warning", "warning"}});
  if (all) return print_candidates(runs, "type");
  for (const Json& run : runs) {
    const Json& failures = run["failed"];
    if (failures.empty()) continue;
    fmt::print("\n{} failed{}:\n", failures.size(), failures.size() > shown_failures ? " (--all lists every one)" : "");
    print_measurements(
        Json(failures.begin(), failures.begin() + std::min<std::ptrdiff_t>(std::ssize(failures), shown_failures)));
  }
}

Exit tune_specs(const Options& options, const std::vector<KernelSpec>& specs) {
  if (!options.output.empty() || !options.header.empty())
    check_search_outputs(options, spec_files(options.spec, specs.front()));
  const Context context = open_context(options);
  const Device device = context.device(options.device.empty() ? specs.front().platform() : options.device);
  Pace pace(options.plan.budget.seconds);
  Json runs = Json::array();
  Recording recording{device.target().model};
  std::vector<formats::Winner> winners;
  for (const KernelSpec& spec : specs) {
    const std::string type = spec.types.empty() ? "" : spec.types.front();
    const PlanOptions plan = pace.share(options.plan, runs.size(), specs.size(), options.spec + " " + type);
    const Tuning tuning = pace.charge([&] { return device.tune(spec, plan); });
    clear_progress();
    std::vector<Recording::Entry> entries;
    Json failures = Json::array();
    for (const Measurement& result : tuning.measurements) {
      recording.kernel = result.kernel.substr(0, result.kernel.find(':'));
      entries.push_back(
          {Config::parse(result.kernel.substr(std::min(result.kernel.size(), recording.kernel.size() + 1))), result,
           result.us / 1e3});
      if (!result.ok()) failures.push_back(to_json(result));
    }
    const Recording::Entry* best = !entries.empty() && entries.front().result.ok() ? entries.data() : nullptr;
    runs.emplace_back(run_of(tuning, best, options.all))
        .update({{"type", type.empty() ? Json() : Json(type)}, {"failed", failures}});
    if (best != nullptr) winners.push_back({type, best->config, best->result.us});
    for (Recording::Entry& entry : entries) {
      if (specs.size() > 1) entry.config.set("T", type);
      recording.entries.push_back(std::move(entry));
    }
  }
  if (options.json) {
    print_json({{"kernel", recording.kernel},
                {"device", device.id()},
                {"model", recording.device},
                {"strategy", name_of(options.plan.strategy)},
                {"runs", runs}});
  } else {
    fmt::print("{}: {}\n", device.id(), recording.device);
    print_runs(runs, options.all);
  }
  if (!options.output.empty()) formats::write_recording(options.output, recording, output_format(options));
  if (!options.header.empty() && winners.size() == specs.size()) {
    formats::write_file(options.header, formats::format_header(recording.kernel, device.target(), winners));
  }
  return status_of(runs);
}

}  // namespace

Exit search(const Options& options) {
  if (options.spec.empty() == options.replay.empty()) reject("search needs either a SPEC or --replay FILE");
  if (!options.replay.empty()) return replay(options);
  const std::vector<KernelSpec> specs = read_specs(options);
  try {
    return options.dry_run ? count_configs(options, specs) : tune_specs(options, specs);
  } catch (const Error& error) {
    clear_progress();
    throw Error(error.code(), options.spec + ": " + error.what());
  }
}

}  // namespace strop::cli
