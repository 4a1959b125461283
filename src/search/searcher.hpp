// Strategies. Each knows a space only as a grid, and of its costs only those that it has been told.
#pragma once

#include <random>

#include "search/grid.hpp"
#include "strop/measurement.hpp"

namespace strop::detail {

/// The same numbers from every standard library, which its distributions do not give.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  /// In (0, 1).
  double uniform() { return (static_cast<double>(engine_() >> 12U) + 0.5) * 0x1p-52; }
  double normal();
  std::size_t below(std::size_t count) { return engine_() % count; }

  template <class Item>
  void shuffle(std::vector<Item>& items) {
    for (std::size_t count = items.size(); count > 1; --count) std::swap(items[count - 1], items[below(count)]);
  }

 private:
  std::mt19937_64 engine_;
};

/// A parameter that has several values.
struct Axis {
  std::size_t column;
  std::vector<double> position;    ///< Of each value in order of size, from 0 to 1.
  std::vector<bool> power_of_two;  ///< Of each value.
  bool ordered;                    ///< Strings are not: any two are equally far apart.

  double distance(Grid::Cell from, Grid::Cell to) const {
    return ordered || from == to ? std::abs(position[from] - position[to]) : 1;
  }
};

/// What a strategy starts from.
struct Briefing {
  Space space;
  std::vector<Point> first{};       ///< To be measured before any that it picks.
  std::vector<double> estimates{};  ///< Of every point's cost; empty without a cost model.
  std::uint64_t seed = 0;
};

class Searcher {
 public:
  explicit Searcher(Briefing briefing);
  virtual ~Searcher() = default;

  /// Up to `count` points that it has neither given nor been told of. Fewer means that the space is spent.
  std::vector<Point> ask(std::size_t count);
  /// A failure costs infinity. The point need not have been asked for.
  void tell(Point point, double cost);
  /// How many of the next points it gives whatever it is told.
  virtual std::size_t settled() const { return briefing_.first.size() - next_first_; }

 protected:
  struct Observation {
    Point point;
    double cost;
  };

  /// A point that is not taken. There is one.
  virtual Point pick() = 0;
  virtual void learn(const Observation& /*observation*/) {}

  const Grid& grid() const { return briefing_.space.grid(); }
  const std::vector<double>& estimates() const { return briefing_.estimates; }
  const std::vector<Axis>& axes() const { return axes_; }
  const std::vector<Observation>& observations() const { return observations_; }
  /// In the order in which they were asked for or told.
  const std::vector<Point>& taken() const { return taken_; }
  bool is_taken(Point point) const { return is_taken_[point]; }
  Random& random() { return random_; }

  Point any_free();
  /// The free point that is closest to a row, which need not be legal.
  Point nearest_free(Grid::Row row);
  /// The legal points that differ from this one on one axis.
  std::vector<Point> neighbours(Point point, const Axis& axis) const;

 private:
  void take(Point point);

  Briefing briefing_;
  std::vector<Axis> axes_;
  Random random_;
  std::size_t next_first_ = 0;
  std::vector<Point> taken_;
  std::vector<bool> is_taken_;
  std::vector<Observation> observations_;
};

/// `Strategy::automatic` is for the caller to resolve.
std::unique_ptr<Searcher> make_searcher(Strategy strategy, Briefing briefing);

std::unique_ptr<Searcher> make_dual_annealing(Briefing briefing);
std::unique_ptr<Searcher> make_genetic(Briefing briefing);
std::unique_ptr<Searcher> make_bayesian(Briefing briefing);

}  // namespace strop::detail
