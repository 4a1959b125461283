#include "search/gaussian_process.hpp"

#include <Eigen/Cholesky>
#include <cmath>

namespace strop::detail {
namespace {

/// The share of a target's variance that no neighbour can explain.
constexpr double noise = 0.01;
/// Before any fit, the distance between opposite corners of a space; and the other features' weights against
/// position's.
constexpr double diameter = 2;
constexpr double switch_weight = 0.5;
constexpr double identity_weight = 0.05;
constexpr double power_of_two_weight = 0.7;

using Factor = Eigen::LLT<Eigen::MatrixXd>;

Eigen::VectorXd column_of(std::span<const double> values) {
  return Eigen::VectorXd::Map(values.data(), std::ssize(values));
}

/// The logarithm of the targets' likelihood at its best scale, up to a constant.
double evidence(const Eigen::MatrixXd& covariances, std::span<const double> targets) {
  const Factor factor(covariances);
  const double energy = 1e-9 + factor.matrixL().solve(column_of(targets)).squaredNorm();
  return -factor.matrixLLT().diagonal().array().log().sum() -
         static_cast<double>(targets.size()) / 2 * std::log(energy);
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
  const auto count = static_cast<Eigen::Index>(points.size());
  Eigen::MatrixXd current = Eigen::MatrixXd::Identity(count, count) * (1 + noise);  // Only its lower half counts.
  for (Eigen::Index row = 0; row < count; ++row) {
    const std::vector<float> line = between(points[row], points.first(row));
    std::ranges::copy(line, current.row(row).begin());
  }
  double best = evidence(current, targets);
  for (Feature& feature : features_) {
    const auto cell = [&](std::size_t index) { return grid_.row(points[index])[feature.axis->column]; };
    for (const double weight : {feature.weight * stride, feature.weight / stride}) {
      Eigen::MatrixXd trial = current;
      for (Eigen::Index row = 0; row < count; ++row) {
        for (Eigen::Index column = 0; column < row; ++column) {
          trial(row, column) *=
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

/// Each sample adds a row to L, the Cholesky factor of the samples' covariance, and a column to `whitened`, which is
/// the covariance of points and samples times L⁻ᵀ. Both have room to spare.
struct GaussianProcess::Factors {
  Eigen::MatrixXd lower;
  Eigen::MatrixXf whitened;

  Eigen::VectorXd solve(const Eigen::VectorXd& values) const {
    return lower.topLeftCorner(values.size(), values.size()).triangularView<Eigen::Lower>().solve(values);
  }

  std::vector<float> combine(const Eigen::VectorXd& weights) const {
    std::vector<float> sum(whitened.rows());
    Eigen::VectorXf::Map(sum.data(), whitened.rows()).noalias() =
        whitened.leftCols(weights.size()) * weights.cast<float>();
    return sum;
  }
};

GaussianProcess::GaussianProcess(Covariance covariance, std::vector<Point> points)
    : covariance_(std::move(covariance)),
      points_(std::move(points)),
      factors_(std::make_unique<Factors>(Factors{{}, Eigen::MatrixXf(points_.size(), 0)})),
      variance_(points_.size(), 1) {}

GaussianProcess::~GaussianProcess() = default;

void GaussianProcess::add_sample(Point point) {
  auto& [lower, whitened] = *factors_;
  const Eigen::Index count = std::ssize(samples_);
  if (count == lower.rows()) {
    lower.conservativeResizeLike(Eigen::MatrixXd::Zero(count + 32, count + 32));
    whitened.conservativeResize(Eigen::NoChange, count + 32);
  }
  const std::vector<float> with_samples = covariance_.between(point, samples_);
  const Eigen::VectorXd line = factors_->solve(Eigen::VectorXf::Map(with_samples.data(), count).cast<double>());
  lower.row(count).head(count) = line;
  lower(count, count) = std::sqrt(std::max(1 + noise - line.squaredNorm(), noise));
  samples_.push_back(point);

  const std::vector<float> with_points = covariance_.between(point, points_);
  const std::vector<float> explained = factors_->combine(line);
  const auto scale = static_cast<float>(1 / lower(count, count));
  for (Eigen::Index index = 0; index < whitened.rows(); ++index) {
    const float value = whitened(index, count) = (with_points[index] - explained[index]) * scale;
    variance_[index] = std::max(0.0F, variance_[index] - value * value);
  }
}

std::vector<float> GaussianProcess::mean(std::span<const double> targets) const {
  return factors_->combine(factors_->solve(column_of(targets)));
}

}  // namespace strop::detail
