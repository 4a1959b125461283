#pragma once

#include <memory>

#include "search/searcher.hpp"

namespace strop::detail {

/// How alike two configs are expected to be: exp(-distance), where the distance sums over weighted features. Each axis
/// gives up to three: how far apart its values lie, whether they differ at all, and whether one alone is a power of
/// two.
class Covariance {
 public:
  Covariance(const Grid& grid, const std::vector<Axis>& axes);

  /// Moves the weights towards those under which these targets are the most likely.
  void fit(std::span<const Point> points, std::span<const double> targets);

  /// Between one point and each of the others.
  std::vector<float> between(Point point, std::span<const Point> others) const;

 private:
  enum class Kind { position, identity, power_of_two };

  struct Feature {
    const Axis* axis;
    Kind kind;
    double prior;
    double weight = prior;

    double distance(Grid::Cell from, Grid::Cell to) const;
  };

  const Grid& grid_;
  const std::vector<Axis>& axes_;
  std::vector<Feature> features_;
};

/// A Gaussian process over a fixed list of points. Adding a sample, and predicting all, each cost one pass over a
/// matrix of samples by points.
class GaussianProcess {
 public:
  GaussianProcess(Covariance covariance, std::vector<Point> points);
  ~GaussianProcess();

  const std::vector<Point>& points() const { return points_; }
  const std::vector<Point>& samples() const { return samples_; }
  std::span<const float> variance() const { return variance_; }

  /// Narrows the variance, which does not depend on what the sample turns out to be.
  void add_sample(Point point);
  /// The mean at every point, given the values of the first samples.
  std::vector<float> mean(std::span<const double> targets) const;

 private:
  struct Factors;

  Covariance covariance_;
  std::vector<Point> points_;
  std::vector<Point> samples_;
  std::unique_ptr<Factors> factors_;
  std::vector<float> variance_;
};

}  // namespace strop::detail
