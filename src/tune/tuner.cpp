#include "tune/tuner.hpp"

#include <algorithm>
#include <cmath>

#include "check/timing.hpp"
#include "problem/fail.hpp"
#include "runtime/parallel.hpp"
#include "tune/local_runner.hpp"
#include "tune/reporter.hpp"
#include "tune/results.hpp"
#include "tune/worker/isolated_runner.hpp"

namespace strop::detail {
namespace {

/// Of a ranked family's evaluations, one in this many is the model's choice and the rest follow the ranking.
constexpr std::size_t model_share = 7;
constexpr std::size_t finalists_per_engine = 4;
/// Of a budget of evaluations, up to one in this many is kept for the finalists' specialised forms.
constexpr std::size_t specialised_share = 8;
/// A lead ties if it is within the two spreads' mean, which is held between these.
constexpr double narrowest_tie = 0.002;
constexpr double widest_tie = 0.02;
/// A search starts with the finalists of this many neighbours, whose sizes differ by at most this factor.
constexpr std::size_t hinting_neighbours = 3;
constexpr double hinting_ratio = 8;
constexpr std::size_t most_hints = 4;

/// Whether the challenger leads, but by too little to tell.
bool only_ties(const Measurement& challenger, const Measurement& holder) {
  const double margin = std::clamp((challenger.spread + holder.spread) / 2, narrowest_tie, widest_tie);
  const double lead = holder.us - challenger.us;
  return holder.ok() && lead >= 0 && lead <= margin * holder.us;
}

std::vector<CandidateSet> joined(std::vector<CandidateSet> first, const std::vector<CandidateSet>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// One search, from the plan for each set to the finals.
class TuningRun final : public Evaluator {
 public:
  TuningRun(const Assignment& assignment, const PlanOptions& options, const Deadline& deadline, Database& database,
            Runner& runner, Reporter& reporter, bool can_compile)
      : subject_(assignment.subject),
        sets_(joined(assignment.sets, assignment.specialised)),
        searched_sets_(assignment.sets.size()),
        options_(options),
        deadline_(deadline),
        database_(database),
        runner_(runner),
        reporter_(reporter),
        can_compile_(can_compile),
        results_(database, subject_, sets_, !database.searched(subject_, assignment.scope)) {
    for (const Pick pick : results_.standings(true)) {
      if (!is_eligible(pick)) continue;
      note_time(pick);
      if (results_.at(pick).finalist) incumbents_.try_emplace(engine_of(pick), pick);
    }
  }

  Tuning run() {
    const bool specialises = can_compile_ && sets_.size() > searched_sets_;
    const std::size_t budget = specialises ? options_.budget.evaluations.value_or(0) : 0;
    const std::size_t reserve = std::min(finalists_per_engine, budget / specialised_share);
    search_sets(reserve);
    if (specialises && has_unsettled_results()) specialise_finalists();
    if (reserve != 0) search_sets(0);  // With what the finalists have left of it.
    results_.save();
    if (has_unsettled_results()) hold_finals();
    results_.save();

    Tuning tuning{.evaluations = done_};
    for (const Pick pick : results_.standings(true)) {
      const Measurement& measurement = results_.at(pick).measurement;
      if (measurement.workspace_bytes <= options_.workspace_limit) tuning.measurements.push_back(measurement);
    }
    return tuning;
  }

 private:
  Engine engine_of(Pick pick) const { return sets_[pick.course].engine; }
  bool is_baked(Pick pick) const { return pick.course >= searched_sets_; }
  Trial trial_of(Pick pick) const { return sets_[pick.course].trial(pick.point); }

  std::vector<Trial> trials_of(std::span<const Pick> picks) const {
    std::vector<Trial> trials;
    trials.reserve(picks.size());
    for (const Pick pick : picks) trials.push_back(trial_of(pick));
    return trials;
  }

  bool is_eligible(Pick pick) const {
    const Measurement& measurement = results_.at(pick).measurement;
    return measurement.ok() && measurement.workspace_bytes <= options_.workspace_limit;
  }

  /// Each engine has its own best, since the benchmark wants the winner of each.
  double best_us(Engine engine) const { return best_us_.contains(engine) ? best_us_.at(engine) : infinity; }
  void note_time(Pick pick) {
    best_us_[engine_of(pick)] = std::min(best_us(engine_of(pick)), results_.at(pick).measurement.us);
  }

  /// What has won elsewhere: here with an older source or compiler, then on the nearest neighbours.
  std::vector<Pick> hints() {
    std::vector<Subject> sources = database_.neighbours(subject_, hinting_ratio);
    sources.erase(sources.begin() + std::min<std::ptrdiff_t>(std::ssize(sources), hinting_neighbours), sources.end());
    sources.insert(sources.begin(), subject_);
    std::vector<std::pair<std::size_t, Pick>> placed;
    for (const Subject& source : sources) {
      std::size_t place = 0;
      for (const Record& record : database_.records(source)) {
        if (!record.finalist) break;
        const std::optional<Pick> pick = results_.locate(record.measurement.kernel);
        if (pick && !is_baked(*pick)) placed.emplace_back(place++, *pick);
      }
    }
    std::ranges::stable_sort(placed, {}, [](const auto& each) { return each.first; });
    std::vector<Pick> picks;
    for (const auto& [place, pick] : placed) {
      if (std::ranges::count(picks, pick) == 0 &&
          std::ranges::count(picks, pick.course, &Pick::course) < std::ptrdiff_t{most_hints}) {
        picks.push_back(pick);
      }
    }
    return picks;
  }

  /// The part of a set's ranking that is measured whatever the results.
  std::span<const Point> opening(const CandidateSet& set, std::size_t allowed) const {
    std::size_t length =
        options_.strategy == Strategy::automatic || options_.strategy == Strategy::exhaustive ? allowed : 1;
    if (options_.strategy == Strategy::automatic && can_compile_ && !set.estimates.empty()) {
      const std::size_t ranked = options_.budget.evaluations.value_or(default_evaluations);
      if (ranked < set.space.size()) length = ranked - ranked / model_share;
    }
    return std::span(set.ranking).first(std::min({length, allowed, set.ranking.size()}));
  }

  /// Of a family's general configs, or of its specialised ones.
  std::size_t results_of(const std::string& family, bool baked) const {
    return std::ranges::count_if(results_.records(), [&](const auto& each) {
      return is_baked(each.first) == baked && sets_[each.first.course].family == family;
    });
  }

  /// The default goes first, then the hints, then the rest of the opening, then what the strategy picks.
  Course plan_course(std::size_t index, std::span<const Pick> hinted, std::size_t reserve) const {
    const CandidateSet& set = sets_[index];
    std::size_t allowed = allowance(set, options_);
    if (const std::optional<std::size_t> budget = options_.budget.evaluations) {
      allowed = std::min(allowed, *budget - std::min(*budget, reserve + results_of(set.family, true)));
    }
    if (set.steering) {
      const Strategy strategy = resolve(options_.strategy, options_.budget, allowed, set.space.size());
      return {make_searcher(strategy, {.space = set.space, .seed = options_.seed}), allowed};
    }
    const std::span<const Point> head = opening(set, allowed);
    const auto in_head = [head](Point point) { return std::ranges::find(head, point) != head.end(); };
    const std::ranges::subrange known(results_.records().lower_bound({index, 0}),
                                      results_.records().lower_bound({index + 1, 0}));

    Briefing briefing{set.space, {head.begin(), head.end()}, set.estimates, options_.seed};
    auto place = static_cast<std::ptrdiff_t>(std::min<std::size_t>(head.size(), 1));
    for (const Pick hint : hinted) {
      if (hint.course != index || !known.empty() || (!head.empty() && hint.point == head.front())) continue;
      briefing.first.insert(briefing.first.begin() + place++, hint.point);
      // Unless the caller has set a number, a hint does not push out what the estimates favour.
      if (!options_.budget.evaluations && set.usual_evaluations && !in_head(hint.point)) ++allowed;
    }
    const Strategy strategy = resolve(options_.strategy, options_.budget, allowed, set.space.size());
    Course course{make_searcher(strategy, std::move(briefing)), 0};

    // Stored results count against the budget, but those of some other search do not push out the opening.
    std::size_t within = 0;
    std::size_t beyond = 0;
    for (const auto& [pick, record] : known) {
      course.searcher->tell(pick.point, cost_of(record.measurement));
      ++(in_head(pick.point) ? within : beyond);
    }
    const std::size_t spent = within + std::min(beyond, allowed - head.size() + most_hints);
    course.evaluations = std::min(allowed - std::min(allowed, spent), set.space.size() - within - beyond);
    return course;
  }

  void search_sets(std::size_t reserve) {
    const std::vector<Pick> hinted = hints();
    std::vector<Course> courses;
    for (std::size_t index = 0; index < searched_sets_; ++index) {
      total_ += courses.emplace_back(plan_course(index, hinted, reserve)).evaluations;
    }
    reporter_.expect(total_);
    search(courses, *this, options_.budget.seconds.has_value());
  }

  std::size_t parallelism() const override { return usable_cores(); }

  /// Even a search that is out of time needs one result.
  bool is_empty_handed() const { return done_ == 0 && best_us_.empty(); }

  /// The finals may take a fifth of the time.
  bool out_of_time() const {
    double finals_seconds = 0;
    for (const auto& [engine, us] : best_us_) {
      finals_seconds += finalists_per_engine * (final_effort.rounds + 1) * std::max(us, final_effort.sample_us) / 1e6;
    }
    return !is_empty_handed() &&
           deadline_.remaining() <= std::min(finals_seconds, options_.budget.seconds.value_or(0) / 5);
  }

  void prepare(std::span<const Pick> picks) override {
    results_.save_soon();
    if (out_of_time()) return;
    std::vector<Pick> due(picks.begin(), picks.end());
    std::erase_if(due, [&](Pick pick) { return recalled(pick).has_value(); });
    if (!due.empty()) runner_.build(trials_of(due), deadline_);
  }

  /// The cost of a config that a steered search need not measure.
  std::optional<double> recalled(Pick pick) {
    const std::optional<Steering>& steering = sets_[pick.course].steering;
    if (!steering) return std::nullopt;
    const auto [cost, fresh] = recalled_.try_emplace(pick);
    if (fresh) cost->second = steering->known(pick.point);
    if (fresh && !cost->second && results_.records().contains(pick))
      cost->second = steering->cost(pick.point, results_.at(pick).measurement);
    return cost->second;
  }

  std::optional<double> evaluate(Pick pick) override {
    if (out_of_time() && !recalled_.empty()) return std::nullopt;
    if (const std::optional<double> cost = recalled(pick)) return cost;
    if (out_of_time()) return std::nullopt;
    const std::optional<Steering>& steering = sets_[pick.course].steering;
    const Engine engine = engine_of(pick);
    const double to_beat = steering && !steering->is_time ? infinity : best_us(engine);
    std::optional<Measurement> result = runner_.measure(trial_of(pick), to_beat, deadline_, is_empty_handed());
    if (!result) return std::nullopt;
    results_.add(pick, *std::move(result), false);
    if (!can_compile_ && results_.at(pick).measurement.outcome == Outcome::build_failed) results_.withhold();
    results_.save_soon();
    if (is_eligible(pick)) {
      note_time(pick);
      incumbents_.try_emplace(engine, pick);
    }
    reporter_.report({++done_, total_, results_.at(pick).measurement});
    const Measurement& measurement = results_.at(pick).measurement;
    return steering ? steering->cost(pick.point, measurement) : cost_of(measurement);
  }

  /// Whether something has passed since the last finals, as when a search was killed before its own.
  bool has_unsettled_results() const {
    std::int64_t settled = -1;
    std::int64_t latest = -1;
    for (const auto& [pick, record] : results_.records()) {
      if (record.finalist) settled = std::max(settled, record.tuned_at);
      if (is_eligible(pick)) latest = std::max(latest, record.tuned_at);
    }
    return done_ > 0 || latest > settled;
  }

  /// The fastest few of each engine, as many specialised ones, its incumbent, and every earlier finalist, so that all
  /// trusted times come from one run.
  std::vector<Pick> finalists() const {
    std::map<std::pair<Engine, bool>, std::size_t> placed;
    std::vector<Pick> picks;
    for (const Pick pick : results_.standings(false)) {
      if (!is_eligible(pick)) continue;
      const Engine engine = engine_of(pick);
      std::size_t& ahead = placed[{engine, is_baked(pick)}];
      const bool close = results_.at(pick).measurement.us <= finalist_factor * best_us(engine);
      if (results_.at(pick).finalist || (close && (ahead < finalists_per_engine || is_incumbent(pick)))) {
        ++ahead;
        picks.push_back(pick);
      }
    }
    return picks;
  }

  std::optional<Pick> baked_form(Pick general) const {
    if (searched_sets_ == sets_.size() || is_baked(general)) return std::nullopt;
    const Trial trial = trial_of(general);
    return results_.locate(Candidate{trial.family, specialised(Config::parse(trial.config))}.name());
  }

  void specialise_finalists() {
    std::vector<Pick> picks;
    for (const Pick finalist : finalists()) {
      const std::optional<Pick> baked = baked_form(finalist);
      if (!baked || results_.records().contains(*baked)) continue;
      const std::string& family = sets_[baked->course].family;
      const std::size_t spent = results_of(family, false) + results_of(family, true) +
                                std::ranges::count(picks, baked->course, &Pick::course);
      if (!options_.budget.evaluations || spent < *options_.budget.evaluations) picks.push_back(*baked);
    }
    if (picks.empty()) return;
    total_ += picks.size();
    prepare(picks);
    for (const Pick pick : picks) evaluate(pick);
  }

  bool is_incumbent(Pick pick) const {
    const auto found = incumbents_.find(engine_of(pick));
    return found != incumbents_.end() && found->second == pick;
  }

  /// A trial that fails here is never chosen, even if it passes the briefer run that is to give the reason.
  Measurement time_alone(const Trial& trial, const Measurement& earlier) {
    if (const auto alone = runner_.compare({&trial, 1}, {earlier}, deadline_)) return alone->front();
    const std::optional<Measurement> again = runner_.measure(trial, infinity, deadline_, false);
    if (!again || deadline_.passed()) return earlier;
    return again->ok() ? Measurement{trial.name, Outcome::crashed, "fails when it is run many times"} : *again;
  }

  /// The finals cannot stop before each has had a run to warm up and a sample. That may overrun by half of the budget.
  bool has_time_for(std::span<const Measurement> finalists) const {
    double seconds = 0;
    for (const Measurement& each : finalists) seconds += 2 * each.us / 1e6;
    return !deadline_.passed() && seconds <= deadline_.remaining() + options_.budget.seconds.value_or(0) / 2;
  }

  /// The finalists' times in alternation or, if one of them fails at that, each one's result alone.
  std::vector<Measurement> final_times(std::span<const Pick> picks) {
    std::vector<Measurement> times;
    for (const Pick pick : picks) times.push_back(results_.at(pick).measurement);
    if (picks.size() < 2 || !has_time_for(times)) return times;
    if (auto compared = runner_.compare(trials_of(picks), times, deadline_)) return *std::move(compared);
    for (std::size_t index = 0; index < picks.size() && !deadline_.passed(); ++index) {
      times[index] = time_alone(trial_of(picks[index]), times[index]);
    }
    return times;
  }

  /// A challenger that only ties with its incumbent is stored as no finalist, which leaves the incumbent in front. So
  /// is a specialised form that only ties with its general one, whose binary other problems share.
  void hold_finals() {
    const std::vector<Pick> picks = finalists();
    const std::vector<Measurement> times = final_times(picks);
    std::vector<bool> trusted(picks.size(), true);
    const auto defend = [&](std::size_t holder, auto is_challenger) {
      for (std::size_t index = 0; index < picks.size(); ++index) {
        if (index != holder && is_challenger(picks[index]) && only_ties(times[index], times[holder]))
          trusted[index] = false;
      }
    };
    for (std::size_t index = 0; index < picks.size(); ++index) {
      if (is_incumbent(picks[index]))
        defend(index, [&](Pick pick) { return engine_of(pick) == engine_of(picks[index]); });
    }
    for (std::size_t index = 0; index < picks.size(); ++index) {
      if (trusted[index]) defend(index, [baked = baked_form(picks[index])](Pick pick) { return pick == baked; });
    }
    for (std::size_t index = 0; index < picks.size(); ++index)
      results_.add(picks[index], times[index], trusted[index] && times[index].ok());
  }

  const Subject& subject_;
  std::vector<CandidateSet> sets_;
  std::size_t searched_sets_;  ///< The specialised ones follow.
  const PlanOptions& options_;
  const Deadline& deadline_;
  Database& database_;
  Runner& runner_;
  Reporter& reporter_;
  bool can_compile_;  ///< Else the search keeps to the ranking, which `compile` has cached, and a miss is no fault.
  Results results_;
  std::map<Engine, double> best_us_;
  std::map<Engine, Pick> incumbents_;  ///< The stored winner, else the first to pass.
  std::map<Pick, std::optional<double>> recalled_;
  std::size_t done_ = 0;
  std::size_t total_ = 0;
};

}  // namespace

Tuner::Tuner(std::shared_ptr<const Settings> settings, std::shared_ptr<const Processor> processor,
             std::span<const Family> families, Database& database)
    : settings_(std::move(settings)),
      processor_(std::move(processor)),
      families_(families),
      database_(database),
      worker_(settings_, processor_->target()) {}

Tuning Tuner::tune(Assignment assignment, const PlanOptions& options, const Deadline& deadline) try {
  Reporter reporter(options.progress);
  const auto pulse = [&reporter] { reporter.pulse(); };
  timing_mutex_.lock(pulse);
  const std::scoped_lock lock(std::adopt_lock, timing_mutex_);
  std::unique_ptr<Runner> runner;
  if (settings_->isolate || assignment.isolated) {
    runner = std::make_unique<IsolatedRunner>(worker_, std::move(assignment.experiment), pulse);
  } else {
    runner = std::make_unique<LocalRunner>(processor_, families_, std::move(assignment.experiment), pulse);
  }
  Tuning tuning =
      TuningRun(assignment, options, deadline, database_, *runner, reporter, !settings_->never_compile).run();
  const bool has_winner = !tuning.measurements.empty() && tuning.measurements.front().ok();
  if (has_winner && !assignment.scope.empty() && !database_.searched(assignment.subject, assignment.scope)) {
    database_.mark_searched(assignment.subject, assignment.scope);
  }
  return tuning;
} catch (const Reporter::Stop& stop) {
  throw Error(stop.error);
}

bool Tuner::try_search(std::string_view operation, const std::function<void()>& search) const try {
  search();
  return true;
} catch (const Error& error) {
  if (error.code() != ErrorCode::out_of_memory) throw;
  settings_->log.warn(fmt::format("{}: runs untuned, since {} has no memory for a search: {}", operation,
                                  processor_->id(), error.what()));
  return false;
}

}  // namespace strop::detail
