// The commands that time kernels: tune and bench.
#include <fmt/format.h>

#include <cmath>

#include "formats/bucket.hpp"
#include "output.hpp"

namespace strop::cli {
namespace {

void list_candidates(Json& result, const Tuning& tuning) {
  for (const Measurement& measurement : tuning.measurements) result["candidates"].push_back(to_json(measurement));
}

/// One row of a benchmark: the plans that are timed side by side.
class Contest {
 public:
  Contest(const Options& options, const Setup& setup, const RowLoop& loop, Json& result)
      : options_(options), setup_(setup), loop_(loop), result_(result) {}

  bool run(const formats::Row& row) {
    result_.update({{"us", nullptr},
                    {"peer_us", nullptr},
                    {"floor_us", setup_.device.floor_us(row.problem)},
                    {"verified", false},
                    {"count", row.count}});
    const bool has_untuned = enter_own(row.problem);
    const std::size_t first_peer = plans_.size();
    enter_peer(row.problem);
    if (row.bare) enter_peer(*row.bare);

    const std::vector<Measurement> times = setup_.device.benchmark(plans_);
    const Measurement& own = times.front();
    result_.update({{"kernel", own.kernel},
                    {"source", name_of(plans_.front().source())},
                    {"verified", own.ok()},
                    {"workspace_bytes", own.workspace_bytes}});
    if (!own.ok()) {
      result_["error"] = own.reason;
      return false;
    }
    add_rates(result_, row.problem, own.us);
    result_["spread"] = own.spread;
    if (has_untuned && times[1].ok())
      result_.update({{"untuned_kernel", times[1].kernel}, {"untuned_us", times[1].us}});
    for (std::size_t index = first_peer; index < times.size(); ++index) {
      const Measurement& peer = times[index];
      if (!peer.ok() || (!result_["peer_us"].is_null() && result_["peer_us"] < peer.us)) continue;
      result_.update({{"peer_us", peer.us},
                      {"peer_kernel", peer.kernel},
                      {"peer_fused", plans_[index].problem() == row.problem},
                      {"speedup", peer.us / own.us}});
    }
    return true;
  }

 private:
  void enter(const Problem& problem, PlanOptions plan) {
    if (options_.all) {
      plan.budget.evaluations = plan.budget.evaluations.value_or(std::numeric_limits<std::size_t>::max());
      list_candidates(result_, setup_.device.tune(problem, plan));
      plan.select = Select::automatic;
    }
    plans_.push_back(setup_.device.plan(problem, plan));
  }

  /// Returns whether the heuristic's choice has joined too, to show what tuning gains.
  bool enter_own(const Problem& problem) {
    PlanOptions plan = loop_.plan_options();
    if (plan.engines == Engines::all && plan.kernel.empty()) plan.engines = Engines::native;
    if (options_.tune) plan.select = Select::tune;
    if (plan.budget.seconds && setup_.plan.engines != Engines::native)
      *plan.budget.seconds /= 2;  // The peer needs some.
    enter(problem, plan);
    if (plans_.front().source() != Source::database) return false;
    plan.select = Select::heuristic;
    plans_.push_back(setup_.device.plan(problem, plan));
    return true;
  }

  /// The peer is always the vendor's best, and may have any traits, as long as it passes the check.
  void enter_peer(const Problem& problem) {
    if (setup_.plan.engines == Engines::native) return;
    const PlanOptions own = loop_.plan_options();
    try {
      enter(problem, {.select = Select::tune,
                      .engines = Engines::vendor,
                      .allow_nondeterministic = true,
                      .allow_narrow_accumulator = true,
                      .budget = {.seconds = own.budget.seconds},
                      .progress = own.progress});
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported) throw;
      result_["peer_refusal"] = error.what();
    }
  }

  const Options& options_;
  const Setup& setup_;
  const RowLoop& loop_;
  Json& result_;
  std::vector<Plan> plans_;
};

/// Every row in its place. One that was not searched shows the choice that it now gets from its neighbours.
Json with_followers(const Setup& setup, std::span<const formats::Row> rows, std::span<const std::size_t> leaders,
                    const Json& searched) {
  Json all = Json::array();
  auto next = searched.begin();
  for (std::size_t index = 0; index < rows.size(); ++index) {
    if (leaders[index] == index) {
      all.push_back(*next++);
      continue;
    }
    const Explanation why = setup.device.explain(rows[index].problem, setup.plan);
    all.push_back({{"name", rows[index].name},
                   {"kernel", why.ranking.empty() ? Json() : Json(why.ranking.front().candidate.name())},
                   {"us", nullptr},
                   {"evaluations", 0},
                   {"bucket", rows[leaders[index]].name}});
  }
  return all;
}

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

void print_summary(const char* label, const Json& summary) {
  if (summary.is_null()) return;
  fmt::print("{}: {:.2f}× (geometric mean of {}; worst {:.2f}×, {})\n", label, summary.value("geomean", 0.0),
             counted(summary.value("rows", 0), "row"), summary.value("worst", 0.0),
             printable(summary.value("worst_row", "")));
}

}  // namespace

Exit tune(const Options& options) {
  const Setup setup(options);
  const std::vector<formats::Row> rows = read_rows(options);
  const std::vector<std::size_t> leaders = formats::bucket_leaders(rows, options.buckets);
  std::vector<formats::Row> searched;
  for (std::size_t index = 0; index < rows.size(); ++index) {
    if (leaders[index] == index) searched.push_back(rows[index]);
  }
  RowLoop loop(options, setup, std::move(searched));
  const Exit status = loop.run([&](const formats::Row& row, Json& result) {
    result["us"] = nullptr;
    const Tuning tuning = setup.device.tune(row.problem, loop.plan_options());
    if (options.all) list_candidates(result, tuning);
    result["evaluations"] = tuning.evaluations;
    result["failures"] = std::ranges::count(tuning.measurements, false, &Measurement::ok);
    if (tuning.measurements.empty() || !tuning.measurements.front().ok()) {
      const std::string reason = tuning.measurements.empty() ? "" : ": " + tuning.measurements.front().reason;
      throw Error(ErrorCode::unsupported, "no candidate passed" + reason);
    }
    const Measurement& best = tuning.measurements.front();
    result.update({{"kernel", best.kernel}, {"spread", best.spread}, {"workspace_bytes", best.workspace_bytes}});
    add_rates(result, row.problem, best.us);
    return true;
  });
  loop.rows() = with_followers(setup, rows, leaders, loop.rows());
  if (options.json) {
    print_json(loop.document());
    return status;
  }
  print_table(loop.rows(), {{"name", "name"},
                            {"µs", "us", "{:.2f}"},
                            {"TFLOP/s", "tflops", significant},
                            {"GB/s", "gbps", significant},
                            {"timed", "evaluations", "{:.0f}"},
                            {"bucket", "bucket"},
                            {"kernel", "kernel"},
                            {"error", "error"}});
  print_candidates(loop.rows());
  return status;
}

Exit bench(const Options& options) {
  const Setup setup(options);
  RowLoop loop(options, setup, read_rows(options));
  const Exit status =
      loop.run([&](const formats::Row& row, Json& result) { return Contest(options, setup, loop, result).run(row); });
  const Json summary{{"against_peer", summarize(loop.rows(), "peer_us")},
                     {"against_floor", summarize(loop.rows(), "floor_us")},
                     {"untuned_against_tuned", summarize(loop.rows(), "untuned_us", true)}};
  if (options.json) {
    loop.document()["summary"] = summary;
    print_json(loop.document());
    return status;
  }
  print_table(loop.rows(), {{"name", "name"},
                            {"µs", "us", "{:.2f}"},
                            {"TFLOP/s", "tflops", significant},
                            {"GB/s", "gbps", significant},
                            {"vendor µs", "peer_us", "{:.2f}"},
                            {"speed-up", "speedup", "{:.2f}×"},
                            {"floor µs", "floor_us", "{:.2f}"},
                            {"workspace", "workspace_bytes", "{:.0f}"},
                            {"verified", "verified"},
                            {"kernel", "kernel"},
                            {"error", "error"}});
  print_candidates(loop.rows());
  print_summary("speed against the vendor", summary["against_peer"]);
  print_summary("speed against the floor", summary["against_floor"]);
  print_summary("untuned speed against tuned", summary["untuned_against_tuned"]);
  return status;
}

}  // namespace strop::cli
