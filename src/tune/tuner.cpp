#include "tune/tuner.hpp"

#include <algorithm>
#include <map>

#include "tune/kernel_evaluator.hpp"

namespace strop::detail {
namespace {

constexpr std::size_t default_evaluations = 96;
/// No estimate is so far off that a candidate this much behind the best one could win.
constexpr double plausible_factor = 3;
constexpr std::size_t finalists_per_engine = 4;
constexpr double finalist_factor = 1.25;
/// Results reach the database at least this often, which bounds what a kill can lose.
constexpr double save_interval_seconds = 0.1;

/// Every contender's latest result, and its way into the database.
class Ledger {
 public:
  Ledger(const Task& task, std::span<const Contender> contenders, Database& database)
      : contenders_(contenders), database_(database), subject_(task.problem(), task.processor()->target()) {
    std::map<std::string, Point> points;
    for (Point point = 0; point < contenders.size(); ++point) {
      const auto& [family, candidate] = contenders[point];
      points.emplace(candidate.name(), point);
      if (!versions_.contains(family)) versions_.emplace(family, family->version());
    }
    for (Record& record : database.records(subject_)) {
      const auto found = points.find(record.measurement.kernel);
      // A build or a run can fail for want of memory or of a compiler, so those get another try.
      const Outcome outcome = record.measurement.outcome;
      if (found == points.end() || outcome == Outcome::build_failed || outcome == Outcome::run_failed) continue;
      if (record.version == version(found->second)) records_.emplace(found->second, std::move(record));
    }
  }

  bool has(Point point) const { return records_.contains(point); }
  const Record& at(Point point) const { return records_.at(point); }

  void add(Point point, const Measurement& measurement, bool finalist) {
    unsaved_.push_back(records_[point] = {measurement, version(point), finalist, started_});
    if (next_save_.passed()) save();
  }

  void save() {
    database_.store(subject_, unsaved_);
    unsaved_.clear();
    next_save_ = Deadline(save_interval_seconds);
  }

  /// The fastest first and failures last; with `trusted_first`, the order in which the dispatcher picks.
  std::vector<Point> standings(bool trusted_first) const {
    std::vector<Point> points;
    points.reserve(records_.size());
    for (const auto& [point, record] : records_) points.push_back(point);
    std::ranges::stable_sort(points, {}, [&](Point point) {
      return std::tuple(!at(point).measurement.ok(), trusted_first && !at(point).finalist, at(point).measurement.us);
    });
    return points;
  }

 private:
  const std::string& version(Point point) const { return versions_.at(contenders_[point].family); }

  std::span<const Contender> contenders_;
  Database& database_;
  Subject subject_;
  std::map<const Family*, std::string> versions_;
  std::map<Point, Record> records_;
  std::vector<Record> unsaved_;
  Deadline next_save_{0};
  std::int64_t started_ =
      std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::system_clock::now().time_since_epoch())
          .count();
};

std::vector<Point> shortlisted_points(std::span<const Contender> ranked, const Budget& budget) {
  double best_us = std::numeric_limits<double>::infinity();
  for (const Contender& contender : ranked)
    best_us = std::min(best_us, contender.candidate.estimate.us.value_or(best_us));

  std::map<const Family*, std::size_t> taken;
  std::vector<std::pair<std::size_t, Point>> turns;
  for (Point point = 0; point < ranked.size(); ++point) {
    const auto& [family, candidate] = ranked[point];
    const bool plausible = budget.evaluations || candidate.estimate.us.value_or(0) <= plausible_factor * best_us;
    if (plausible && taken[family] < budget.evaluations.value_or(default_evaluations)) {
      turns.emplace_back(taken[family]++, point);
    }
  }
  std::ranges::sort(turns);
  std::vector<Point> points;
  points.reserve(turns.size());
  for (const auto& [turn, point] : turns) points.push_back(point);
  return points;
}

/// The fastest few of each engine, and every earlier finalist, so that all trusted times come from one sitting.
std::vector<Point> finalists(const Ledger& ledger, std::span<const Contender> ranked, std::size_t workspace_limit) {
  std::map<Engine, std::vector<double>> leaders;
  std::vector<Point> points;
  for (const Point point : ledger.standings(false)) {
    const auto& [measurement, version, finalist, tuned_at] = ledger.at(point);
    if (!measurement.ok() || measurement.workspace_bytes > workspace_limit) continue;
    std::vector<double>& ahead = leaders[ranked[point].candidate.engine];
    if (finalist || ahead.empty() ||
        (ahead.size() < finalists_per_engine && measurement.us <= finalist_factor * ahead.front())) {
      ahead.push_back(measurement.us);
      points.push_back(point);
    }
  }
  return points;
}

}  // namespace

std::vector<Contender> shortlist(std::span<const Contender> ranked, const Budget& budget) {
  std::vector<Contender> chosen;
  for (const Point point : shortlisted_points(ranked, budget)) chosen.push_back(ranked[point]);
  return chosen;
}

Tuning tune(const Task& task, const Family& reference, std::span<const Contender> ranked, const PlanOptions& options,
            Database& database) {
  const Deadline deadline(options.budget.seconds);
  Ledger ledger(task, ranked, database);
  std::vector<Point> missing = shortlisted_points(ranked, options.budget);
  std::erase_if(missing, [&](Point point) { return ledger.has(point); });

  Tuning tuning;
  if (!missing.empty()) {
    KernelEvaluator evaluator(task, reference, ranked, options.budget.seconds.has_value());
    InOrder strategy(missing);
    search(strategy, evaluator, deadline, [&](Point point, const Measurement& measurement) {
      ledger.add(point, measurement, false);
      ++tuning.evaluations;
      if (options.progress) options.progress({tuning.evaluations, missing.size()});
    });
    ledger.save();

    const std::vector<Point> points = finalists(ledger, ranked, options.workspace_limit);
    std::vector<Measurement> finals;
    finals.reserve(points.size());
    for (const Point point : points) finals.push_back(ledger.at(point).measurement);
    if (points.size() > 1 && !deadline.passed()) evaluator.compare(points, finals);
    for (std::size_t index = 0; index < points.size(); ++index) ledger.add(points[index], finals[index], true);
    ledger.save();
  }
  for (const Point point : ledger.standings(true)) {
    const Measurement& measurement = ledger.at(point).measurement;
    if (measurement.workspace_bytes <= options.workspace_limit) tuning.measurements.push_back(measurement);
  }
  return tuning;
}

}  // namespace strop::detail
