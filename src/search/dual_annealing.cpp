// Generalised simulated annealing (Tsallis and Stariolo) with local search. A chain of heavy-tailed jumps cools until
// its end; then the best point that it met descends to a local minimum, and the chain is heated again.
#include <cmath>

#include "search/searcher.hpp"

namespace strop::detail {
namespace {

constexpr double visiting_q = 2.62;
constexpr double accepting_q = -5;
constexpr std::size_t chain_length = 12;

class DualAnnealing final : public Searcher {
 public:
  using Searcher::Searcher;

 private:
  /// 1 at the start of a chain.
  double temperature() const {
    return (std::pow(2, visiting_q - 1) - 1) / (std::pow(static_cast<double>(step_) + 2, visiting_q - 1) - 1);
  }

  Point pick() override {
    if (step_ == chain_length) {
      if (const std::optional<Point> point = descend()) return *point;
      step_ = 0;
      best_.reset();
    }
    const Point point = current_ ? visit(current_->point) : any_free();
    ++step_;
    return point;
  }

  /// Jumps on every axis by Tsallis's distribution, in Mantegna's form, and wraps around the ends.
  Point visit(Point from) {
    const double width = 40 * std::pow(temperature(), 1 / (3 - visiting_q) / 2);
    std::vector<Grid::Cell> row(grid().row(from).begin(), grid().row(from).end());
    for (const Axis& axis : axes()) {
      const double scale = width / std::pow(std::abs(random().normal()), (visiting_q - 1) / (3 - visiting_q));
      const double jump = std::fmod(scale * random().normal(), 1);
      const auto count = static_cast<double>(axis.position.size());
      const double rank =
          std::fmod(std::round(axis.position[row[axis.column]] * (count - 1) + (jump + 1) * count), count);
      const auto nearest =
          std::ranges::min_element(axis.position, {}, [&](double at) { return std::abs(at * (count - 1) - rank); });
      row[axis.column] = static_cast<Grid::Cell>(nearest - axis.position.begin());
    }
    return nearest_free(row);
  }

  /// A free neighbour of the chain's best point. Axes take turns.
  std::optional<Point> descend() {
    for (std::size_t tried = 0; best_ && tried < axes().size(); ++tried) {
      const Axis& axis = axes()[turn_++ % axes().size()];
      std::vector<Point> around = neighbours(best_->point, axis);
      std::erase_if(around, [this](Point point) { return is_taken(point); });
      random().shuffle(around);
      if (!around.empty()) return around.front();
    }
    return std::nullopt;
  }

  void learn(const Observation& seen) override {
    if (!std::isfinite(seen.cost)) return;
    if (!best_ || seen.cost < best_->cost) best_ = seen;
    if (!current_ || accepts(seen.cost, current_->cost)) current_ = seen;
  }

  /// The generalised Metropolis rule, on the relative loss.
  bool accepts(double cost, double incumbent) {
    if (cost <= incumbent) return true;
    const double base = 1 - (1 - accepting_q) * (cost - incumbent) / std::abs(cost) / temperature();
    return base > 0 && random().uniform() < std::pow(base, 1 / (1 - accepting_q));
  }

  std::optional<Observation> current_;
  std::optional<Observation> best_;  ///< Since the chain was last heated.
  std::size_t step_ = 0;
  std::size_t turn_ = 0;
};

}  // namespace

std::unique_ptr<Searcher> make_dual_annealing(Briefing briefing) {
  return std::make_unique<DualAnnealing>(std::move(briefing));
}

}  // namespace strop::detail
