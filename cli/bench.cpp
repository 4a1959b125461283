// strop bench, and strop report, which is a benchmark whose result is a page.
#include <fmt/chrono.h>

#include <cmath>

#include "contest.hpp"
#include "formats/packed_file.hpp"
#include "graph.hpp"
#include "insight.hpp"
#include "operations/list.hpp"
#include "output_files.hpp"
#include "problem/fail.hpp"
#include "runtime/text_file.hpp"

namespace strop::cli {
namespace {

using detail::reject;

/// The geometric mean and the worst of `numerator / us`, over the rows that have both; null if none does.
Json summarize(const Json& rows, const char* numerator, bool inverted = false) {
  Json summary;
  double log_sum = 0;
  int count = 0;
  for (const Json& row : rows) {
    if (!(row.value(numerator, Json()) > 0.0) || !(row.value("us", Json()) > 0.0)) continue;
    const double ratio = std::pow(row[numerator].get<double>() / row["us"].get<double>(), inverted ? -1 : 1);
    if (count++ == 0 || ratio < summary["worst"]) summary.update({{"worst", ratio}, {"worst_row", row["name"]}});
    log_sum += std::log(ratio);
  }
  if (count != 0) summary.update({{"rows", count}, {"geomean", std::exp(log_sum / count)}});
  return summary;
}

/// A peer that lacked the time to tune, or a core, would flatter us.
Json with_tuned_peers(const Json& rows) {
  Json fair = Json::array();
  std::ranges::copy_if(rows, std::back_inserter(fair), [](const Json& row) { return !row.contains("peer_starved"); });
  return fair;
}

void print_summary(const char* label, const Json& summary) {
  if (summary.is_null()) return;
  fmt::print("{}: {:#.3g}× (geometric mean of {}; worst {:#.3g}×, {})\n", label, summary.value("geomean", 0.0),
             counted(summary.value("rows", 0), "row"), summary.value("worst", 0.0),
             printable(summary.value("worst_row", "")));
}

void print_results(Json& benchmark) {
  const Json& rows = benchmark["rows"];
  print_table(rows, {{"name", "name"},
                     {"µs", "us", "{:.2f}"},
                     {"TFLOP/s", "tflops", significant},
                     {"GB/s", "gbps", significant},
                     {"vendor µs", "peer_us", "{:.2f}"},
                     {"speed-up", "speedup", "{:.2f}×"},
                     {"floor µs", "floor_us", significant},
                     {"workspace", "workspace_bytes", "{:.0f}"},
                     {"verified", "verified"},
                     {"kernel", "kernel"},
                     {"warning", "warning"},
                     {"error", "error"}});
  print_candidates(rows);
  print_summary("speed against the vendor", benchmark["summary"]["against_peer"]);
  print_summary("speed against the floor", benchmark["summary"]["against_floor"]);
  print_summary("untuned speed against tuned", benchmark["summary"]["untuned_against_tuned"]);
}

/// Where a graph's time goes, by kind of operation and by step. Its steps were timed one by one.
void add_shares(Json& benchmark, bool print) {
  constexpr std::size_t most_printed = 10;
  const auto time_of = [](const Json& row) {
    return row.value("us", Json()) > 0.0 ? row["us"].get<double>() * row.value("count", 1) : 0;
  };
  double total = 0;
  std::map<std::string, std::pair<double, int>> kinds;
  for (const Json& row : benchmark["rows"]) {
    auto& [us, launches] = kinds[row.value("op", "")];
    us += time_of(row), launches += row.value("count", 1), total += time_of(row);
  }
  const auto entry = [&](const Json& name, double us, int launches) {
    return Json{{"name", name}, {"launches", launches}, {"us", us}, {"percent", total > 0 ? 100 * us / total : 0}};
  };
  Json::array_t operations;
  Json::array_t steps;
  for (const auto& [name, sum] : kinds) operations.push_back(entry(name, sum.first, sum.second));
  for (const Json& row : benchmark["rows"]) steps.push_back(entry(row["name"], time_of(row), row.value("count", 1)));
  for (Json::array_t* list : {&operations, &steps})
    std::ranges::stable_sort(*list, std::greater(), [](const Json& each) { return each.value("us", 0.0); });
  benchmark["summary"].update({{"total_us", total}, {"operations", operations}});
  if (!print) return;
  steps.resize(std::min(steps.size(), most_printed));
  for (const auto& [heading, list] : {std::pair{"operation", operations}, {"longest steps", steps}}) {
    fmt::print("\n");
    print_table(list, {{heading, "name"},
                       {"launches", "launches", "{:.0f}"},
                       {"µs", "us", "{:.2f}"},
                       {"share", "percent", "{:.1f}%"}});
  }
  fmt::print("\nall steps, timed one by one: {:.2f} µs\n", total);
}

void print_comparison(const Json& benchmark) {
  const Json& tally = benchmark["comparison"];
  fmt::print("\nagainst {}: {} slower, {} faster, {} within the noise, {} failed, {} new, {} missing\n",
             printable(tally["file"]), tally.value("slower", 0), tally.value("faster", 0), tally.value("same", 0),
             tally.value("failed", 0), tally.value("new", 0), tally["missing"].size());
  Table table({{"name", "name"},
               {"verdict", "verdict"},
               {"old µs", "old_us", "{:.2f}"},
               {"µs", "us", "{:.2f}"},
               {"change", "change", "{:+.1f}%"},
               {"noise", "noise", "{:.1f}%"}});
  for (Json row : benchmark["rows"]) {
    for (const char* fraction : {"change", "noise"}) {
      if (row.contains(fraction)) row[fraction] = 100 * row[fraction].get<double>();
    }
    if (row["verdict"] != "same") table.add(row);
  }
  for (const Json& name : tally["missing"]) table.add({{"name", name}, {"verdict", "missing"}});
  table.print(2);
}

std::optional<formats::Baseline> open_baseline(const Options& options) {
  if (options.compare.empty()) return std::nullopt;
  return formats::Baseline(formats::parse_benchmark(formats::read_packed_text(options.compare), options.compare),
                           options.compare, options.tolerance_percent / 100);
}

/// `rows` need only a name and a key.
void check_baseline(const formats::Baseline& baseline, const Options& options, const Json& rows, const Json& model) {
  if (std::ranges::none_of(rows, [&](const Json& row) { return baseline.covers(row); })) {
    reject("{} has a time for none of these problems", options.compare);
  }
  const Json old_model = baseline.benchmark().value("model", Json());
  if (old_model.is_string() && model.is_string() && old_model != model) {
    print_note(fmt::format("warning: {} is from another device, {}", options.compare, old_model.get<std::string>()));
  }
}

/// The problems that the database has for this device.
formats::Workload tuned_workload(const Setup& setup) {
  const std::filesystem::path& path = setup.context.database_path();
  formats::Workload workload;
  const auto add = [&](const History& history) {
    try {
      workload.add(formats::row_of(detail::problem_of_key(history.problem)));
    } catch (const Error& error) {
      workload.skips.push_back({path.string(), 0, error.what()});
    }
  };
  if (std::filesystem::exists(path)) DatabaseFile(path).for_each({.device = setup.device.target().model}, add);
  print_notes(workload);
  if (workload.entries().empty()) {
    reject("{} has no tuned problem for {}; give a workload, or the JSON of a benchmark", path.string(),
           setup.device.id());
  }
  return workload;
}

Json describe_run(const Options& options, const Target& target, const formats::Workload& workload) {
  Json benchmark = formats::benchmark_document();
  benchmark.update({{"strop", version()},
                    {"date", fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)))},
                    {"workload", options.workload},
                    {"architecture", target.architecture},
                    {"peak_tflops", peaks_of(target)},
                    {"peak_gbps", target.bandwidth / 1e9},
                    {"skipped", Json::array()}});
  for (const formats::Skip& skip : workload.skips) benchmark["skipped"].push_back(formats::to_json(skip));
  return benchmark;
}

/// Prints the comparison or the JSON, and then writes the files.
Exit publish(const Options& options, Json& benchmark, const std::optional<formats::Baseline>& baseline) {
  const bool regressed = baseline && baseline->judge(benchmark) != 0;
  if (options.json) {
    print_json(benchmark);
  } else if (baseline) {
    print_comparison(benchmark);
  }
  for (const auto& [file, format] :
       {std::pair{options.html, &formats::format_report}, {options.csv, &formats::format_csv}}) {
    if (file.empty()) continue;
    formats::write_file(file, format(benchmark));
    print_note("wrote " + file);
  }
  return regressed ? failed : done;
}

Exit measure(const Options& options, const Setup& setup, const formats::Workload& workload, bool graph = false) {
  std::vector<formats::Row> rows = workload.rows();
  const std::optional<formats::Baseline> baseline = open_baseline(options);
  if (baseline) {
    Json names = Json::array();
    for (const formats::Row& row : rows) names.push_back({{"name", row.name}, {"key", row.problem.key()}});
    check_baseline(*baseline, options, names, setup.device.target().model);
  }
  Json benchmark = describe_run(options, setup.device.target(), workload);
  RowLoop loop(options, setup, std::move(rows));
  const Exit status = loop.run([&](const formats::Row& row, Json& result) {
    return hold_contest(options, setup, loop, baseline ? &*baseline : nullptr, row, result);
  });
  benchmark.update(loop.document());
  benchmark["summary"] = {{"against_peer", summarize(with_tuned_peers(loop.rows()), "peer_us")},
                          {"against_floor", summarize(loop.rows(), "floor_us")},
                          {"untuned_against_tuned", summarize(loop.rows(), "untuned_us", true)}};
  if (!options.json) print_results(benchmark);
  if (graph) add_shares(benchmark, !options.json);
  if (const std::size_t starved = loop.rows().size() - with_tuned_peers(loop.rows()).size(); starved != 0) {
    print_note(
        fmt::format("warning: the speed against the vendor leaves out {}, for which it lacked time or a core; run "
                    "this again, on a quiet machine",
                    counted(starved, "row")));
  }
  return std::max(status, publish(options, benchmark, baseline));
}

Exit report_saved(const Options& options, Json benchmark) {
  if (options.tune || options.all) reject("--tune and --all need a workload, but this is the JSON of a benchmark");
  const std::optional<formats::Baseline> baseline = open_baseline(options);
  if (baseline) check_baseline(*baseline, options, benchmark["rows"], benchmark.value("model", Json()));
  return publish(options, benchmark, baseline);
}

}  // namespace

Exit bench(const Options& options) {
  check_outputs(options, {options.html, options.csv});
  const Setup setup(options);
  if (names_graph(options)) return measure(options, setup, steps_as_workload(options, setup), true);
  return measure(options, setup, read_workload(options));
}

Exit report(const Options& given) {
  Options options = given;
  if (options.html.empty()) options.html = "strop-report.html";
  check_outputs(options, {options.html, options.csv});
  if (options.workload.empty()) {
    const Setup setup(options);
    return measure(options, setup, tuned_workload(setup));
  }
  if (options.workload.size() > 1 || formats::is_trace_file(options.workload.front()) || names_graph(options))
    return bench(options);
  // It may be a pipe, which can be read only once.
  const std::string source = options.workload.front() == "-" ? "standard input" : options.workload.front();
  const std::string text = formats::read_packed_text(options.workload.front(), detail::Nul::kept);
  if (formats::is_recording(text))
    return report_saved(options, describe_search(formats::parse_recording(text), source));
  if (formats::is_benchmark(text)) return report_saved(options, formats::parse_benchmark(text, source));
  const formats::Workload workload = formats::parse_workload(text, source, options.defaults);
  print_notes(workload);
  return measure(options, Setup(options), workload);
}

}  // namespace strop::cli
