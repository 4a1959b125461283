#include "contest.hpp"

#include "insight.hpp"

namespace strop::cli {
namespace {

/// One row of a benchmark: the plans that are timed side by side.
class Contest {
 public:
  Contest(const Options& options, const Setup& setup, const RowLoop& loop, const formats::Row& row, Json& result)
      : options_(options), setup_(setup), loop_(loop), result_(result) {
    result_.update({{"us", nullptr},
                    {"peer_us", nullptr},
                    {"floor_us", setup_.device.floor_us(row.problem)},
                    {"verified", false},
                    {"count", row.count}});
    describe_problem(result_, row);
    enter_own(row.problem);
    first_peer_ = plans_.size();
    enter_peer(row.problem);
    if (row.bare) enter_peer(*row.bare);
  }

  /// The result with fresh times.
  Json timed() const {
    const std::vector<Measurement> times = setup_.device.benchmark(plans_);
    const Measurement& own = times.front();
    const Problem& problem = plans_.front().problem();
    Json result = result_;
    result.update({{"kernel", own.kernel},
                   {"source", name_of(plans_.front().source())},
                   {"verified", own.ok()},
                   {"workspace_bytes", own.workspace_bytes}});
    if (!own.ok()) {
      result["error"] = own.reason;
      return result;
    }
    add_rates(result, problem, own.us);
    result["spread"] = own.spread;
    if (first_peer_ > 1 && times[1].ok())
      result.update({{"untuned_kernel", times[1].kernel}, {"untuned_us", times[1].us}});
    for (std::size_t index = first_peer_; index < times.size(); ++index) {
      const Measurement& peer = times[index];
      if (!peer.ok() || (!result["peer_us"].is_null() && result["peer_us"] < peer.us)) continue;
      result.update({{"peer_us", peer.us},
                     {"peer_kernel", peer.kernel},
                     {"peer_fused", plans_[index].problem() == problem},
                     {"speedup", peer.us / own.us}});
    }
    return result;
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

  /// Beside a tuned choice the heuristic's joins too, to show what tuning gains.
  void enter_own(const Problem& problem) {
    PlanOptions plan = loop_.plan_options();
    if (plan.engines == Engines::all && plan.kernel.empty()) plan.engines = Engines::native;
    if (options_.tune) plan.select = Select::tune;
    if (plan.budget.seconds && setup_.plan.engines != Engines::native)
      *plan.budget.seconds /= 2;  // The peer needs some.
    std::vector<Measurement> trace;
    PlanOptions traced = plan;
    traced.progress = [&](const Progress& progress) {
      trace.push_back(progress.latest);
      plan.progress(progress);
    };
    enter(problem, traced);
    if (options_.all) plan.select = Select::automatic;
    if (options_.json || !options_.html.empty()) describe_choice(result_, setup_.device.explain(problem, plan), trace);
    if (plans_.front().source() != Source::database) return;
    plan.select = Select::heuristic;
    plans_.push_back(setup_.device.plan(problem, plan));
  }

  /// The peer is always the vendor's best, as long as it passes the check. It may have any traits.
  void enter_peer(const Problem& problem) {
    if (setup_.plan.engines == Engines::native) return;
    const PlanOptions own = loop_.plan_options();
    try {
      enter(problem, {.select = Select::tune,
                      .engines = Engines::vendor,
                      .allow_nondeterministic = true,
                      .allow_narrow_accumulator = true,
                      .allow_unstable = true,
                      .allow_dropped_nan = true,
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
  std::size_t first_peer_ = 0;
};

}  // namespace

bool hold_contest(const Options& options, const Setup& setup, const RowLoop& loop, const formats::Baseline* baseline,
                  const formats::Row& row, Json& result) {
  const Contest contest(options, setup, loop, row, result);
  Json timed = contest.timed();
  if (baseline != nullptr && baseline->is_slower(timed)) {
    if (Json again = contest.timed(); again["verified"] == false || again["us"] < timed["us"]) timed = std::move(again);
  }
  result = std::move(timed);
  return result["verified"];
}

}  // namespace strop::cli
