#include "contest.hpp"

#include <fmt/format.h>

#include "insight.hpp"
#include "search/search.hpp"

namespace strop::cli {
namespace {

constexpr int most_timings = 3;

/// One side of a contest.
struct Entrant {
  Problem problem;
  PlanOptions options;
  std::vector<Ranked> eligible{};
  Tuning tuning{};
  std::optional<std::size_t> plan{};  ///< Its place among the plans.
};

/// A row's figures, and the widest spread among the times behind them.
struct Timing {
  Json result;
  double spread = 0;
};

/// How many of its configs a peer's search lacked the time to try.
std::size_t untried(const Entrant& peer) {
  const std::vector<Measurement>& tried = peer.tuning.measurements;
  if (!peer.options.budget.seconds || tried.size() >= detail::usual_evaluations) return 0;
  return std::ranges::count_if(peer.eligible, [&](const Ranked& ranked) {
    return std::ranges::count(tried, ranked.candidate.name(), &Measurement::kernel) == 0;
  });
}

/// One row of a benchmark: the plans that are timed side by side.
class Contest {
 public:
  /// `plan` has the row's share of the time.
  Contest(const Options& options, const Device& device, const PlanOptions& plan, const formats::Row& row, Json& result)
      : options_(options), device_(device), result_(result), own_{row.problem, plan} {
    result_.update({{"us", nullptr},
                    {"peer_us", nullptr},
                    {"floor_us", device_.floor_us(row.problem)},
                    {"verified", false},
                    {"count", row.count}});
    describe_problem(result_, row);
    if (plan.engines == Engines::all && plan.kernel.empty()) own_.options.engines = Engines::native;
    if (options.tune || options.all) own_.options.select = Select::tune;
    if (plan.engines == Engines::native || device_.explain(row.problem, own_.options).ranking.empty()) return;
    add_peer(row.problem);
    if (row.bare) add_peer(*row.bare);
  }

  /// The peers go first and get up to half of the time, since they seldom need it all.
  void search() {
    const auto can_run = [](const Entrant& peer) { return !peer.eligible.empty(); };
    const bool tunes = own_.options.select == Select::tune;
    const std::size_t shares = std::ranges::count_if(peers_, can_run) * (tunes ? 2 : 1);
    Pace pace(own_.options.budget.seconds);
    std::size_t share = 0;
    for (Entrant& peer : peers_) {
      if (can_run(peer)) unless_refused([&] { pace.charge([&] { search(peer, pace.seconds_for(share++, shares)); }); });
    }
    if (!tunes) return;
    own_.options.progress = [this, draw = own_.options.progress](const Progress& progress) {
      if (progress.done > trace_.size()) trace_.push_back(progress.latest);
      draw(progress);
    };
    search(own_, pace.seconds_for(0, 1));
  }

  /// Beside a tuned choice the heuristic's joins too, to show what tuning gains.
  void make_plans() {
    enter(own_);
    if (options_.json || !options_.html.empty())
      describe_choice(result_, device_.explain(own_.problem, own_.options), trace_);
    if (plans_.front().source() == Source::database) {
      PlanOptions untuned = own_.options;
      untuned.select = Select::heuristic;
      untuned_ = place_of(device_.plan(own_.problem, untuned));
    }
    for (Entrant& peer : peers_) unless_refused([&] { enter(peer); });
  }

  /// The result with fresh times, which are taken again while they are noisy.
  Json steady() const {
    Timing best = timed();
    for (int count = 1; count < most_timings && best.spread > noisy_spread; ++count) {
      if (Timing again = timed(); again.spread < best.spread) best = std::move(again);
    }
    flag_noise(best.result, best.spread);
    return std::move(best.result);
  }

 private:
  /// The peer is always the vendor's best, as long as it passes the check. It may have any traits.
  void add_peer(const Problem& problem) {
    const PlanOptions options{.select = Select::tune,
                              .engines = Engines::vendor,
                              .allow_nondeterministic = true,
                              .allow_narrow_accumulator = true,
                              .allow_unstable = true,
                              .allow_dropped_nan = true,
                              .strict_nonfinite = false,
                              .progress = own_.options.progress};
    peers_.push_back({problem, options, device_.explain(problem, options).ranking});
  }

  void unless_refused(const std::function<void()>& step) try { step(); } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    result_["peer_refusal"] = error.what();
  }

  /// More time, or --all, goes on from an earlier search.
  void search(Entrant& entrant, std::optional<double> seconds) const {
    Budget& budget = entrant.options.budget;
    budget.seconds = seconds;
    if (options_.all) budget.evaluations = budget.evaluations.value_or(std::numeric_limits<std::size_t>::max());
    if (!options_.all && !seconds) return;  // Its plan searches if need be.
    entrant.tuning = device_.tune(entrant.problem, entrant.options);
    entrant.options.select = Select::automatic;
  }

  void enter(Entrant& entrant) {
    if (options_.all) list_candidates(result_, entrant.tuning);
    entrant.plan = place_of(device_.plan(entrant.problem, entrant.options));
  }

  /// A kernel that enters twice is timed once, so that noise cannot set it apart from itself.
  std::size_t place_of(const Plan& plan) {
    const auto same = std::ranges::find_if(plans_, [&](const Plan& other) {
      return other.problem() == plan.problem() && other.candidate().name() == plan.candidate().name();
    });
    const std::size_t place = same - plans_.begin();
    if (place == plans_.size()) plans_.push_back(plan);
    return place;
  }

  Timing timed() const {
    const std::vector<Measurement> times = device_.benchmark(plans_);
    const Measurement& own = times.front();
    Json result = result_;
    result.update({{"kernel", own.kernel},
                   {"source", name_of(plans_.front().source())},
                   {"verified", own.ok()},
                   {"workspace_bytes", own.workspace_bytes}});
    if (!own.ok()) {
      result["error"] = own.reason;
      return {result};
    }
    add_rates(result, own_.problem, own.us);
    result["spread"] = own.spread;
    if (untuned_ && times[*untuned_].ok())
      result.update({{"untuned_kernel", times[*untuned_].kernel}, {"untuned_us", times[*untuned_].us}});
    add_best_peer(result, times);
    return {result, std::ranges::max(times, {}, &Measurement::spread).spread};
  }

  void add_best_peer(Json& result, const std::vector<Measurement>& times) const {
    std::size_t missed = 0;
    std::size_t eligible = 0;
    for (const Entrant& entrant : peers_) {
      missed += untried(entrant);
      eligible += entrant.eligible.size();
      if (!entrant.plan) continue;
      const Measurement& peer = times[*entrant.plan];
      if (!peer.ok() || (!result["peer_us"].is_null() && result["peer_us"] < peer.us)) continue;
      result.update({{"peer_us", peer.us},
                     {"peer_kernel", peer.kernel},
                     {"peer_fused", entrant.problem == own_.problem},
                     {"speedup", peer.us / times.front().us}});
    }
    // OpenMP's threads wait a whole time slice for one that has lost its core, and do so steadily.
    if (device_.id() == "cpu" && result["peer_us"] > 1000 && result["speedup"] > 10) {
      result["peer_starved"] = true;
      add_warning(result, "the vendor seems to have waited for a core");
    }
    if (missed == 0) return;
    result["peer_starved"] = true;
    add_warning(result, fmt::format("the vendor had time for {} of {} configs", eligible - missed, eligible));
  }

  const Options& options_;
  const Device& device_;
  Json& result_;
  Entrant own_;
  std::vector<Entrant> peers_;
  std::vector<Measurement> trace_;  ///< What the search for `own_` measured, in order.
  std::vector<Plan> plans_;         ///< That of `own_` first.
  std::optional<std::size_t> untuned_;
};

}  // namespace

bool hold_contest(const Options& options, const Setup& setup, RowLoop& loop, const formats::Baseline* baseline,
                  const formats::Row& row, Json& result) {
  Contest contest(options, setup.device, loop.plan_options(), row, result);
  loop.pace().charge([&] { contest.search(); });
  contest.make_plans();
  Json timed = contest.steady();
  if (baseline != nullptr && baseline->is_slower(timed)) {
    if (Json again = contest.steady(); again["verified"] == false || again["us"] < timed["us"])
      timed = std::move(again);
  }
  result = std::move(timed);
  return result["verified"];
}

}  // namespace strop::cli
