#include "search/gaussian_process.hpp"

#include <array>
#include <cmath>
#include <numeric>

namespace strop::detail {
namespace {

using Triangle = std::vector<std::vector<double>>;

/// The share of a target's variance that no neighbour can explain.
constexpr double noise = 0.01;
/// Before any fit, the distance between opposite corners of a space; and the other features' weights against
/// position's.
constexpr double diameter = 2;
constexpr double switch_weight = 0.5;
constexpr double identity_weight = 0.05;
constexpr double power_of_two_weight = 0.7;

/// Solves L x = b with the first rows of L.
std::vector<double> solve(const Triangle& factor, std::vector<double> values) {
  for (std::size_t row = 0; row < values.size(); ++row) {
    const std::vector<double>& line = factor[row];
    values[row] =
        (values[row] - std::transform_reduce(line.begin(), line.end() - 1, values.begin(), 0.0)) / line.back();
  }
  return values;
}

/// Extends a Cholesky factor by a sample that has these covariances with the earlier ones.
void extend(Triangle& factor, std::vector<double> covariances) {
  std::vector<double> line = solve(factor, std::move(covariances));
  const double explained = std::transform_reduce(line.begin(), line.end(), line.begin(), 0.0);
  line.push_back(std::sqrt(std::max(1 + noise - explained, noise)));
  factor.push_back(std::move(line));
}

/// The logarithm of the targets' likelihood at its best scale, up to a constant.
double evidence(const Triangle& covariances, std::span<const double> targets) {
  Triangle factor;
  double log_determinant = 0;
  for (const std::vector<double>& row : covariances) {
    extend(factor, row);
    log_determinant += std::log(factor.back().back());
  }
  const std::vector<double> white = solve(factor, {targets.begin(), targets.end()});
  const double energy = std::transform_reduce(white.begin(), white.end(), white.begin(), 1e-9);
  return -log_determinant - static_cast<double>(targets.size()) / 2 * std::log(energy);
}

/// Adds the first rows, each times its factor. Four at a time save most of the passes over the sum.
void add_rows(std::vector<float>& sum, std::span<const double> factors, const std::vector<std::vector<float>>& rows) {
  constexpr std::size_t group = 4;
  for (std::size_t first = 0; first < factors.size(); first += group) {
    std::array<float, group> scale{};
    std::array<const float*, group> row{};
    for (std::size_t index = 0; index < group; ++index) {
      const bool present = first + index < factors.size();
      scale[index] = present ? static_cast<float>(factors[first + index]) : 0;
      row[index] = rows[present ? first + index : first].data();
    }
    for (std::size_t at = 0; at < sum.size(); ++at) {
      sum[at] += scale[0] * row[0][at] + scale[1] * row[1][at] + scale[2] * row[2][at] + scale[3] * row[3][at];
    }
  }
}

}  // namespace

Covariance::Covariance(const Grid& grid, const std::vector<Axis>& axes) : grid_(grid), axes_(axes) {
  const double share = diameter / static_cast<double>(axes.size());
  for (const Axis& axis : axes) {
    features_.push_back({&axis, Kind::position, share * (axis.position.size() == 2 ? switch_weight : 1)});
    if (axis.position.size() == 2 || !axis.ordered) continue;
    features_.push_back({&axis, Kind::identity, share * identity_weight});
    if (std::ranges::count(axis.power_of_two, !axis.power_of_two.front()) != 0) {
      features_.push_back({&axis, Kind::power_of_two, share * power_of_two_weight});
    }
  }
}

double Covariance::Feature::distance(Grid::Cell from, Grid::Cell to) const {
  if (kind == Kind::position) return axis->distance(from, to);
  return (kind == Kind::identity ? from != to : axis->power_of_two[from] != axis->power_of_two[to]) ? 1 : 0;
}

// One sweep of coordinate search on the weights' logarithms, which have a standard normal prior.
void Covariance::fit(std::span<const Point> points, std::span<const double> targets) {
  constexpr double stride = 2;
  const auto penalty = [](const Feature& feature, double weight) {
    return std::pow(std::log(weight / feature.prior), 2) / 2;
  };
  Triangle current;
  for (std::size_t row = 0; row < points.size(); ++row) {
    const std::vector<float> line = between(points[row], points.first(row));
    current.emplace_back(line.begin(), line.end());
  }
  double best = evidence(current, targets);
  for (Feature& feature : features_) {
    const auto cell = [&](std::size_t index) { return grid_.row(points[index])[feature.axis->column]; };
    for (const double weight : {feature.weight * stride, feature.weight / stride}) {
      Triangle trial = current;
      for (std::size_t row = 0; row < points.size(); ++row) {
        for (std::size_t column = 0; column < row; ++column) {
          trial[row][column] *=
              std::exp(static_cast<float>((feature.weight - weight) * feature.distance(cell(row), cell(column))));
        }
      }
      const double score = evidence(trial, targets);
      if (score - penalty(feature, weight) <= best - penalty(feature, feature.weight)) continue;
      best = score;
      current = std::move(trial);
      feature.weight = weight;
      break;
    }
  }
}

std::vector<float> Covariance::between(Point point, std::span<const Point> others) const {
  std::vector<float> result(others.size(), 1);
  for (const Axis& axis : axes_) {
    std::vector<float> by_value(axis.position.size(), 1);
    for (const Feature& feature : features_) {
      for (Grid::Cell value = 0; feature.axis == &axis && value < by_value.size(); ++value) {
        by_value[value] *=
            static_cast<float>(std::exp(-feature.weight * feature.distance(grid_.row(point)[axis.column], value)));
      }
    }
    for (std::size_t index = 0; index < others.size(); ++index) {
      result[index] *= by_value[grid_.row(others[index])[axis.column]];
    }
  }
  return result;
}

GaussianProcess::GaussianProcess(Covariance covariance, std::vector<Point> points)
    : covariance_(std::move(covariance)), points_(std::move(points)), variance_(points_.size(), 1) {}

void GaussianProcess::add_sample(Point point) {
  const std::vector<float> with_samples = covariance_.between(point, samples_);
  extend(factor_, {with_samples.begin(), with_samples.end()});
  samples_.push_back(point);

  const std::vector<double>& line = factor_.back();
  std::vector<float> row = covariance_.between(point, points_);
  std::vector<float> explained(points_.size());
  add_rows(explained, std::span(line).first(whitened_.size()), whitened_);
  const auto scale = static_cast<float>(1 / line.back());
  for (std::size_t index = 0; index < row.size(); ++index) {
    row[index] = (row[index] - explained[index]) * scale;
    variance_[index] = std::max(0.0F, variance_[index] - row[index] * row[index]);
  }
  whitened_.push_back(std::move(row));
}

std::vector<float> GaussianProcess::mean(std::span<const double> targets) const {
  const std::vector<double> weights = solve(factor_, {targets.begin(), targets.end()});
  std::vector<float> result(points_.size());
  add_rows(result, weights, whitened_);
  return result;
}

}  // namespace strop::detail
