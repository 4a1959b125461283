#include "search/searcher.hpp"

#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

namespace strop::detail {
namespace {

Axis axis_of(const Parameter& parameter, std::size_t column) {
  const std::vector<Config::Value>& values = parameter.values;
  Axis axis{column, std::vector<double>(values.size()), {}, true};
  std::vector<double> sizes;
  for (const Config::Value& value : values) {
    const auto* whole = std::get_if<std::int64_t>(&value);
    const auto* real = std::get_if<double>(&value);
    axis.ordered &= whole != nullptr || real != nullptr;
    axis.power_of_two.push_back(whole != nullptr && *whole >= 0 &&
                                std::popcount(static_cast<std::uint64_t>(*whole)) <= 1);
    sizes.push_back(whole != nullptr ? static_cast<double>(*whole) : real != nullptr && !std::isnan(*real) ? *real : 0);
  }
  std::vector<std::size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t index) { return sizes[index]; });
  for (std::size_t rank = 0; rank < order.size(); ++rank) {
    axis.position[order[rank]] = static_cast<double>(rank) / static_cast<double>(order.size() - 1);
  }
  return axis;
}

class Exhaustive final : public Searcher {
 public:
  using Searcher::Searcher;

  std::size_t settled() const override { return grid().size; }

 private:
  Point pick() override {
    while (is_taken(next_)) ++next_;
    return next_;
  }

  Point next_ = 0;
};

class RandomOrder final : public Searcher {
 public:
  using Searcher::Searcher;

  std::size_t settled() const override { return grid().size; }

 private:
  Point pick() override { return any_free(); }
};

}  // namespace

double Random::normal() {
  const double radius = std::sqrt(-2 * std::log(uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

Searcher::Searcher(Briefing briefing)
    : briefing_(std::move(briefing)), random_(briefing_.seed), is_taken_(grid().size) {
  for (std::size_t column = 0; column < grid().parameters.size(); ++column) {
    if (grid().parameters[column].values.size() > 1) axes_.push_back(axis_of(grid().parameters[column], column));
  }
}

void Searcher::take(Point point) {
  if (is_taken_[point]) return;
  is_taken_[point] = true;
  taken_.push_back(point);
}

std::vector<Point> Searcher::ask(std::size_t count) {
  std::vector<Point> points;
  while (points.size() < count && taken_.size() < grid().size) {
    const Point point = next_first_ < briefing_.first.size() ? briefing_.first[next_first_++] : pick();
    if (is_taken(point)) continue;
    take(point);
    points.push_back(point);
  }
  return points;
}

void Searcher::tell(Point point, double cost) {
  take(point);
  learn(observations_.emplace_back(Observation{point, cost}));
}

Point Searcher::any_free() {
  for (;;) {
    if (const Point point = random_.below(grid().size); !is_taken(point)) return point;
  }
}

Point Searcher::nearest_free(Grid::Row row) {
  if (const std::optional<Point> exact = grid().find(row); exact && !is_taken(*exact)) return *exact;
  // In a large space, the rows that sort near this one stand in for all.
  const std::size_t window = std::min<std::size_t>(grid().size, 32'768);
  const Point centre = grid().lower_bound(row);
  const Point begin = std::min(centre - std::min(centre, window / 2), grid().size - window);
  std::vector<Point> nearest;
  double least = std::numeric_limits<double>::infinity();
  for (Point point = begin; point < begin + window; ++point) {
    if (is_taken(point)) continue;
    const Grid::Row other = grid().row(point);
    double distance = 0;
    for (auto axis = axes_.begin(); axis != axes_.end() && distance <= least; ++axis) {
      distance += axis->distance(row[axis->column], other[axis->column]);
    }
    if (distance < least) nearest.clear();
    if (distance <= least) nearest.push_back(point);
    least = std::min(least, distance);
  }
  return nearest.empty() ? any_free() : nearest[random_.below(nearest.size())];
}

std::vector<Point> Searcher::neighbours(Point point, const Axis& axis) const {
  std::vector<Grid::Cell> row(grid().row(point).begin(), grid().row(point).end());
  std::vector<Point> found;
  for (row[axis.column] = 0; row[axis.column] < axis.position.size(); ++row[axis.column]) {
    if (const std::optional<Point> other = grid().find(row); other && *other != point) found.push_back(*other);
  }
  return found;
}

std::unique_ptr<Searcher> make_searcher(Strategy strategy, Briefing briefing) {
  switch (strategy) {
    case Strategy::random: return std::make_unique<RandomOrder>(std::move(briefing));
    case Strategy::dual_annealing: return make_dual_annealing(std::move(briefing));
    case Strategy::genetic: return make_genetic(std::move(briefing));
    case Strategy::bayesian: return make_bayesian(std::move(briefing));
    default: return std::make_unique<Exhaustive>(std::move(briefing));
  }
}

}  // namespace strop::detail
