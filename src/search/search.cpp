#include "search/search.hpp"

#include <cmath>

#include "problem/fail.hpp"
#include "strop/names.hpp"
#include "strop/search.hpp"

namespace strop {
namespace {

using namespace detail;

constexpr auto outcome_names = std::to_array<std::string_view>(
    {"ok", "wrong_result", "out_of_bounds", "build_failed", "run_failed", "crashed", "timed_out"});
constexpr auto strategy_names =
    std::to_array<std::string_view>({"auto", "exhaustive", "random", "dual_annealing", "genetic", "bayesian"});

/// However many cores there are, a strategy that learns gets to do so this many times.
constexpr std::size_t fewest_batches = 6;
constexpr std::size_t rounds_in_a_batch = 8;

class ObjectiveEvaluator final : public Evaluator {
 public:
  ObjectiveEvaluator(const Space& space, const Objective& objective, const Budget& budget, Tuning& tuning)
      : space_(space), objective_(objective), deadline_(budget.seconds), tuning_(tuning) {}

  std::optional<double> evaluate(Pick pick) override {
    if (tuning_.evaluations > 0 && deadline_.passed()) return std::nullopt;
    const Config config = space_.at(pick.point);
    Measurement& measurement = tuning_.measurements.emplace_back(objective_(config));
    if (measurement.ok() && !std::isfinite(measurement.us)) {
      measurement = {.outcome = Outcome::run_failed, .reason = fmt::format("its cost is {}", measurement.us)};
    }
    measurement.kernel = config.to_string();
    ++tuning_.evaluations;
    return cost_of(measurement);
  }

 private:
  const Space& space_;
  const Objective& objective_;
  Deadline deadline_;
  Tuning& tuning_;
};

}  // namespace

std::string_view name_of(Outcome outcome) { return name_in(outcome_names, outcome); }
std::string_view name_of(Strategy strategy) { return name_in(strategy_names, strategy); }
std::optional<Outcome> parse_outcome(std::string_view name) { return value_in<Outcome>(outcome_names, name); }
std::optional<Strategy> parse_strategy(std::string_view name) { return value_in<Strategy>(strategy_names, name); }

void detail::search(std::span<Course> courses, Evaluator& evaluator, bool hurried) {
  const std::size_t cores = evaluator.parallelism();
  std::vector<std::size_t> blind_limits;
  for (const Course& course : courses) {
    blind_limits.push_back(std::clamp<std::size_t>(course.evaluations / fewest_batches, 1, cores));
  }
  while (const std::size_t active = std::ranges::count_if(courses, &Course::evaluations)) {
    const std::size_t longest = hurried ? (cores + active - 1) / active : cores * rounds_in_a_batch;
    std::vector<std::pair<std::size_t, Pick>> turns;
    for (std::size_t index = 0; index < courses.size(); ++index) {
      auto& [searcher, evaluations] = courses[index];
      const std::size_t count = std::min({evaluations, longest, std::max(searcher->settled(), blind_limits[index])});
      const std::vector<Point> points = searcher->ask(count);
      evaluations = points.size() < count ? 0 : evaluations - count;
      for (std::size_t turn = 0; turn < points.size(); ++turn) turns.emplace_back(turn, Pick{index, points[turn]});
    }
    std::ranges::sort(turns);
    std::vector<Pick> batch(turns.size());
    std::ranges::transform(turns, batch.begin(), [](const auto& turn) { return turn.second; });
    evaluator.prepare(batch);
    for (const Pick pick : batch) {
      const std::optional<double> cost = evaluator.evaluate(pick);
      if (!cost) return;
      courses[pick.course].searcher->tell(pick.point, *cost);
    }
  }
}

void detail::validate(const Budget& budget) {
  if (budget.seconds && !(*budget.seconds >= 0)) {
    reject("the budget is {} seconds, but cannot be negative", *budget.seconds);
  }
  if (budget.evaluations == 0) reject("the budget is 0 evaluations, but a search needs at least 1");
}

std::size_t detail::allowance(const Budget& budget, Strategy strategy, std::size_t size, std::size_t usual) {
  return std::min(size, budget.evaluations.value_or(budget.seconds || strategy == Strategy::exhaustive ? size : usual));
}

Strategy detail::resolve(Strategy strategy, const Budget& budget, std::size_t allowed, std::size_t size) {
  if (strategy != Strategy::automatic) return strategy;
  return allowed < size || budget.seconds ? Strategy::bayesian : Strategy::exhaustive;
}

Tuning search(const Space& space, const Objective& objective, const SearchOptions& options) {
  validate(options.budget);
  const std::size_t allowed = allowance(options.budget, options.strategy, space.size());
  Briefing briefing{.space = space, .seed = options.seed};
  if (const std::optional<Point> usual = space.default_index()) briefing.first.push_back(*usual);
  Course course{make_searcher(resolve(options.strategy, options.budget, allowed, space.size()), briefing), allowed};
  Tuning tuning;
  ObjectiveEvaluator evaluator(space, objective, options.budget, tuning);
  detail::search({&course, 1}, evaluator, true);
  std::ranges::stable_sort(tuning.measurements, {}, cost_of);
  return tuning;
}

}  // namespace strop
