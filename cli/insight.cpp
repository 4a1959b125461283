#include "insight.hpp"

#include "formats/benchmark.hpp"
#include "problem/problem_data.hpp"

namespace strop::cli {
namespace {

constexpr std::size_t most_ranked = 6;
constexpr std::size_t most_refusals = 12;

/// The times as they came. The database keeps no order, so for an earlier search they follow the estimates, as most of
/// a search does.
Json convergence(std::vector<const Ranked*> measured, std::span<const Measurement> trace) {
  Json times = Json::array();
  const bool whole = std::ranges::count_if(trace, &Measurement::ok) >= std::ssize(measured);
  if (whole) {
    for (const Measurement& measurement : trace) times.push_back(measurement.ok() ? Json(measurement.us) : Json());
  } else {
    std::ranges::stable_sort(measured, {}, [](const Ranked* ranked) {
      return std::pair(ranked->candidate.estimate.us.value_or(HUGE_VAL), ranked->candidate.name());
    });
    for (const Ranked* ranked : measured) times.push_back(*ranked->measured_us);
  }
  return {{"order", whole ? "measured" : "estimate"}, {"us", std::move(times)}};
}

/// For each parameter of the winner that was varied, the best time that each of its values reached.
Json parameters(const Candidate& winner, std::span<const Ranked* const> measured) {
  Json all = Json::array();
  for (const auto& [name, chosen] : winner.config.entries()) {
    std::map<Config::Value, std::pair<double, int>> best;
    for (const Ranked* ranked : measured) {
      const Config::Value* value = ranked->candidate.config.find(name);
      if (ranked->candidate.family != winner.family || value == nullptr) continue;
      auto& [us, tried] = best.try_emplace(*value, HUGE_VAL, 0).first->second;
      us = std::min(us, *ranked->measured_us);
      ++tried;
    }
    if (best.size() < 2) continue;
    Json values = Json::array();
    for (const auto& [value, result] : best) {
      values.push_back({{"value", Config::to_string(value)}, {"us", result.first}, {"tried", result.second}});
    }
    all.push_back({{"name", name}, {"chosen", Config::to_string(chosen)}, {"values", std::move(values)}});
  }
  return all;
}

}  // namespace

Json peaks_of(const Target& target) {
  return {{"16-bit", target.flops_16bit / 1e12}, {"tf32", target.flops_tf32 / 1e12}, {"f32", target.flops_f32 / 1e12}};
}

void describe_problem(Json& result, const formats::Row& row) {
  const Problem& problem = row.problem;
  const bool narrow = size_of(problem.operands().front().tensor.dtype) <= 2;
  add_kind(result, row);
  result.update({{"key", problem.key()},
                 {"flops", problem.flops()},
                 {"bytes", problem.least_bytes()},
                 {"peak", narrow                                        ? "16-bit"
                          : problem.data().attribute("tf32") != nullptr ? "tf32"
                                                                        : "f32"}});
}

void describe_choice(Json& result, const Explanation& why, std::span<const Measurement> trace) {
  Explanation brief{{why.ranking.begin(), why.ranking.begin() + std::min(why.ranking.size(), most_ranked)},
                    why.source,
                    {why.refusals.begin(), why.refusals.begin() + std::min(why.refusals.size(), most_refusals)},
                    why.notes};
  Json& told = result["why"] = {{"eligible", why.ranking.size()}, {"refused", why.refusals.size()}};
  add_ranking(told, brief);

  std::vector<const Ranked*> measured;
  for (const Ranked& ranked : why.ranking) {
    if (ranked.measured_us) measured.push_back(&ranked);
  }
  if (measured.empty()) return;
  Json& search = result["search"] = convergence(measured, trace);
  search["parameters"] = parameters(why.ranking.front().candidate, measured);
}

Json describe_search(const formats::Recording& recording, const std::string& source) {
  const std::string name = recording.kernel.empty() ? "kernel" : recording.kernel;
  std::vector<const formats::Recording::Entry*> passed;
  std::vector<Measurement> trace;
  for (const formats::Recording::Entry& entry : recording.entries) {
    if (trace.emplace_back(entry.result).ok()) passed.push_back(&entry);
  }
  std::ranges::stable_sort(passed, {}, [&](const auto* entry) { return recording.cost_of(*entry); });
  Explanation why{.source = Source::database};
  for (const auto* entry : passed) why.ranking.push_back({{name, entry->config}, entry->result.us});
  for (const Measurement& each : trace) {
    if (!each.ok()) why.refusals.push_back({each.kernel, each.reason});
  }
  Json row{{"name", name}, {"count", 1}, {"us", nullptr}, {"verified", false}, {"error", "no config passed"}};
  if (!passed.empty()) {
    row.update({{"us", passed[0]->result.us}, {"kernel", why.ranking[0].candidate.name()}, {"verified", true}});
    row.update({{"source", "search"}, {"objective", recording.objective}, {"error", nullptr}});
  }
  describe_choice(row, why, trace);
  Json benchmark = formats::benchmark_document();
  benchmark.update({{"model", recording.device}, {"workload", Json::array({source})}, {"rows", Json::array({row})}});
  return benchmark;
}

}  // namespace strop::cli
