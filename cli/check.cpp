// `strop check`: every family of a device, against the CPU's reference.
#include <fmt/format.h>

#include "dispatch/dispatcher.hpp"
#include "formats/edge_cases.hpp"
#include "output.hpp"

namespace strop::cli {
namespace {

bool is_padded(const Problem& problem) {
  return std::ranges::any_of(problem.attributes(), [](const Attribute& each) {
    return each.name.starts_with("padding") && std::ranges::max(each.values) > 0;
  });
}

/// Why it is wrong; empty if it is right. A vendor's library may withdraw a candidate that it has listed.
std::optional<std::string> fault_of(const Setup& setup, const Problem& problem, const Candidate& candidate) try {
  PlanOptions options = setup.plan;
  options.kernel = candidate.name();
  const Plan plan = setup.device.plan(problem, options);
  const detail::Witness witness(setup.device.dispatcher().library().families);
  const Measurement random = witness.check(problem, *plan.choice().kernel);
  if (!random.ok()) return random.reason;
  // A vendor's kernel may skip the padding, through which a NaN in dy would reach every tap.
  if (candidate.engine == Engine::vendor && problem.operation() == "conv_backward_weight" && is_padded(problem))
    return "";
  const Measurement spoilt = witness.check_with_nan(problem, *plan.choice().kernel);
  return spoilt.ok() ? "" : "with a NaN in its input, " + spoilt.reason;
} catch (const Error& error) {
  if (candidate.engine == Engine::vendor && error.code() == ErrorCode::unsupported) return std::nullopt;
  return error.what();
}

void check_family(const Setup& setup, const FamilyInfo& family, const formats::Row& row, bool all, Json& tally,
                  Json& failures) {
  if (std::ranges::count(family.operations, row.problem.operation()) == 0) return;
  PlanOptions options = setup.plan;
  options.kernel = options.kernel.empty() ? family.name : options.kernel;
  options.select = Select::heuristic;
  for (const auto& [candidate, measured_us] : setup.device.explain(row.problem, options).ranking) {
    const std::optional<std::string> fault = fault_of(setup, row.problem, candidate);
    if (!fault) continue;
    Json& count = tally[fault->empty() ? "passed" : "failed"];
    count = count.get<int>() + 1;
    if (!fault->empty()) failures.push_back({{"kernel", candidate.name()}, {"case", row.name}, {"reason", *fault}});
    if (!all) return;
  }
}

void print_report(const Json& report) {
  fmt::print("Strop {} on {}: {}, {}, {} units\n", report.value("version", ""), report.value("device", ""),
             report.value("model", ""), report.value("architecture", ""), report.value("units", 0));
  print_table(
      report["families"],
      {{"family", "name"}, {"passed", "passed", "{:.0f}"}, {"failed", "failed", "{:.0f}"}, {"version", "version"}});
  for (const Json& failure : report["failures"]) {
    fmt::print("\n{}\n  on {}\n  {}\n", failure.value("kernel", ""), printable(failure.value("case", "")),
               failure.value("reason", ""));
  }
  fmt::print("\n{}, {}\n", counted(report.value("cases", 0), "case"), counted(report["failures"].size(), "failure"));
}

}  // namespace

Exit check(const Options& options) {
  const Setup setup(options);
  const Target& target = setup.device.target();
  const std::vector<formats::Row> rows = options.workload.empty() ? formats::edge_cases() : read_rows(options);
  const std::string_view named = std::string_view(setup.plan.kernel).substr(0, setup.plan.kernel.find(':'));
  std::vector<const detail::Family*> families;
  for (const detail::Family* family : setup.device.dispatcher().families()) {
    const FamilyInfo& info = family->info();
    if ((named.empty() || info.name == named) && info.operations != std::vector<std::string>{"user"})
      families.push_back(family);
  }
  if (families.empty())
    throw Error(ErrorCode::invalid_argument, fmt::format("{} has no family named '{}'", setup.device.id(), named));

  Json tallies = Json::array();
  Json failures = Json::array();
  for (const detail::Family* family : families) {
    Json tally{{"name", family->info().name}, {"passed", 0}, {"failed", 0}};
    for (std::size_t index = 0; index < rows.size(); ++index) {
      draw_progress(tallies.size(), families.size(), static_cast<double>(index) / static_cast<double>(rows.size()),
                    family->info().name);
      check_family(setup, family->info(), rows[index], options.all, tally, failures);
    }
    if (tally["passed"] != 0 || tally["failed"] != 0) tally["version"] = family->version();
    tallies.push_back(std::move(tally));
  }
  clear_progress();

  const Json report{{"version", version()},  {"device", setup.device.id()},
                    {"model", target.model}, {"architecture", target.architecture},
                    {"units", target.units}, {"cases", rows.size()},
                    {"families", tallies},   {"failures", failures}};
  options.json ? print_json(report) : print_report(report);
  return failures.empty() ? done : failed;
}

}  // namespace strop::cli
