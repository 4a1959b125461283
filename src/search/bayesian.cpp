// Bayesian optimisation. A Gaussian process models the costs' ranks, which neither outliers nor failures can distort,
// and the next point is the one with the lowest confidence bound. Where a family has estimates, it models their errors.
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <set>
#include <unordered_map>

#include "search/gaussian_process.hpp"

namespace strop::detail {
namespace {

constexpr std::size_t random_start = 10;
/// The bound lies this many deviations below the mean, by turns: one step explores, and the next refines.
constexpr std::array daring{3.0, 1.5};
/// These bound the time and the memory of a step.
constexpr std::size_t most_samples = 256;
constexpr std::size_t most_fitted = 128;
constexpr std::size_t most_points = 32'768;

struct Targets {
  std::vector<double> values;  ///< With mean 0 and variance 1.
  double scale = 1;            ///< Their deviation before that.
};

Targets standardized(std::vector<double> values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::reduce(values.begin(), values.end()) / count;
  for (double& value : values) value -= mean;
  const double scale = std::sqrt(std::transform_reduce(values.begin(), values.end(), values.begin(), 1e-12) / count);
  for (double& value : values) value /= scale;
  return {std::move(values), scale};
}

/// Equal values share the mean of their ranks.
std::vector<double> ranks(std::vector<double> values) {
  std::vector<double> sorted = values;
  std::ranges::sort(sorted);
  for (double& value : values) {
    const auto equal = std::ranges::equal_range(sorted, value);
    value = static_cast<double>(equal.begin() - sorted.begin()) + static_cast<double>(equal.size()) / 2;
  }
  return values;
}

/// Holds logarithms within a factor of 2 of their median.
std::vector<double> without_outliers(std::vector<double> values) {
  std::vector<double> sorted = values;
  std::ranges::sort(sorted);
  const double median = sorted[sorted.size() / 2];
  for (double& value : values) value = std::clamp(value, median - std::numbers::ln2, median + std::numbers::ln2);
  return values;
}

class Bayesian final : public Searcher {
 public:
  explicit Bayesian(Briefing briefing) : Searcher(std::move(briefing)), covariance_(grid(), axes()) {}

  std::size_t settled() const override {
    return std::max(Searcher::settled(), random_start - std::min(random_start, taken().size()));
  }

 private:
  void learn(const Observation& seen) override { costs_[seen.point] = seen.cost; }

  Point pick() override {
    const std::size_t needed = estimates().empty() ? random_start : 1;
    if (taken().size() < needed || costs_.empty()) return any_free();
    if (!model_ || costs_.size() >= next_fit_ || model_->samples().size() >= most_samples) rebuild();
    // Points that await their costs count as samples too, which spreads a batch out.
    for (; modelled_ < taken().size(); ++modelled_) model_->add_sample(taken()[modelled_]);

    const std::vector<Point>& samples = model_->samples();
    const Targets known = targets(
        {samples.begin(), std::ranges::find_if(samples, [this](Point point) { return !costs_.contains(point); })});
    const std::vector<float> mean = model_->mean(known.values);
    std::optional<Point> best;
    double lowest = std::numeric_limits<double>::infinity();
    for (std::size_t index = 0; index < mean.size(); ++index) {
      const Point point = model_->points()[index];
      double bound = mean[index] - daring[taken().size() % daring.size()] * std::sqrt(model_->variance()[index]);
      if (!estimates().empty()) bound = bound * known.scale + std::log(estimates()[point]);
      if (bound >= lowest || is_taken(point)) continue;
      lowest = bound;
      best = point;
    }
    return best ? *best : any_free();
  }

  Targets targets(std::span<const Point> points) const {
    std::vector<double> values(points.size());
    std::ranges::transform(points, values.begin(), [this](Point point) {
      const double cost = costs_.at(point);
      return estimates().empty() ? cost : std::log(std::clamp(cost / estimates()[point], 1e-9, 1e9));
    });
    return standardized(estimates().empty() ? ranks(std::move(values)) : without_outliers(std::move(values)));
  }

  /// The best half of `count` measured points, and a random half from the rest.
  std::vector<Point> selection(std::size_t count) {
    std::vector<Observation> ranked = observations();
    std::ranges::stable_sort(ranked, {}, &Observation::cost);
    std::vector<Point> points;
    for (std::size_t index = 0; index < std::min(count, ranked.size()); ++index) {
      if (index >= count / 2) std::swap(ranked[index], ranked[index + random().below(ranked.size() - index)]);
      points.push_back(ranked[index].point);
    }
    return points;
  }

  /// All points; or, of a large space, a random part and the surroundings of the best.
  std::vector<Point> candidates() {
    std::set<Point> chosen;
    if (grid().size > most_points) {
      for (const Point point : selection(64)) {
        for (const Axis& axis : axes()) {
          for (const Point other : neighbours(point, axis)) {
            if (chosen.size() < most_points / 2) chosen.insert(other);
          }
        }
      }
    }
    std::vector<Point> points;
    const double share = static_cast<double>(most_points) / static_cast<double>(grid().size);
    for (Point point = 0; point < grid().size; ++point) {
      if (share >= 1 || random().uniform() < share || chosen.contains(point)) points.push_back(point);
    }
    return points;
  }

  /// Fits the covariance again, and starts a model with it.
  void rebuild() {
    const std::vector<Point> fitted = selection(most_fitted);
    covariance_.fit(fitted, targets(fitted).values);
    next_fit_ = costs_.size() * 4 / 3 + 1;
    model_.emplace(covariance_, candidates());
    for (const Point point : selection(costs_.size() < most_samples ? most_samples : most_samples / 2))
      model_->add_sample(point);
    for (const Point point : taken()) {
      if (!costs_.contains(point)) model_->add_sample(point);
    }
    modelled_ = taken().size();
  }

  Covariance covariance_;
  std::optional<GaussianProcess> model_;
  std::unordered_map<Point, double> costs_;
  std::size_t modelled_ = 0;  ///< How many of the taken points the model has met.
  std::size_t next_fit_ = 0;
};

}  // namespace

std::unique_ptr<Searcher> make_bayesian(Briefing briefing) { return std::make_unique<Bayesian>(std::move(briefing)); }

}  // namespace strop::detail
