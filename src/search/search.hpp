// The tuner's loop. A strategy never sees a kernel, and an evaluator never sees a strategy.
#pragma once

#include "search/deadline.hpp"
#include "search/searcher.hpp"

namespace strop::detail {

/// For a space of which nothing is known, when there is no budget.
inline constexpr std::size_t usual_evaluations = 200;

/// The search of one space.
struct Course {
  std::unique_ptr<Searcher> searcher;
  std::size_t evaluations;  ///< That are left.
};

/// A point of one of several spaces.
struct Pick {
  std::size_t course;
  Point point;

  auto operator<=>(const Pick&) const = default;
};

class Evaluator {
 public:
  virtual ~Evaluator() = default;

  /// How many points it can build at once.
  virtual std::size_t parallelism() const { return 1; }
  /// Builds points ahead of their evaluation.
  virtual void prepare(std::span<const Pick> /*picks*/) {}
  /// Checks and times one point, and gives its cost. Nothing means that the time is up.
  virtual std::optional<double> evaluate(Pick pick) = 0;
};

/// Evaluates until every course or the time runs out. Courses take turns, so that a search that is cut short has tried
/// the first of each. With `hurried`, a batch is one round of builds, so that the time is not spent on those alone.
void search(std::span<Course> courses, Evaluator& evaluator, bool hurried);

inline double cost_of(const Measurement& measurement) { return measurement.ok() ? measurement.us : infinity; }

/// Throws for a budget that allows nothing.
void validate(const Budget& budget);

/// How many of a space's configs to try, where `usual` suits a search that has no budget.
std::size_t allowance(const Budget& budget, Strategy strategy, std::size_t size, std::size_t usual = usual_evaluations);

/// What `Strategy::automatic` stands for.
Strategy resolve(Strategy strategy, const Budget& budget, std::size_t allowed, std::size_t size);

}  // namespace strop::detail
