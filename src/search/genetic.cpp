// A steady-state genetic algorithm: each child of two tournament winners is measured, and replaces the worst of the
// population if it is better. A child that is illegal or known becomes the nearest config that is neither.
#include "search/searcher.hpp"

namespace strop::detail {
namespace {

constexpr std::size_t population_size = 16;
constexpr int tournament_size = 3;
/// How many of a child's genes mutate, on average.
constexpr double mutations = 1;

class Genetic final : public Searcher {
 public:
  using Searcher::Searcher;

 private:
  Point pick() override {
    if (population_.size() < population_size) return any_free();
    const Grid::Row mother = parent();
    const Grid::Row father = parent();
    std::vector<Grid::Cell> child(mother.begin(), mother.end());
    for (const Axis& axis : axes()) {
      if (random().below(2) == 0) child[axis.column] = father[axis.column];
      if (random().uniform() * static_cast<double>(axes().size()) < mutations) {
        child[axis.column] = static_cast<Grid::Cell>(random().below(axis.position.size()));
      }
    }
    return nearest_free(child);
  }

  Grid::Row parent() {
    std::size_t winner = population_.size();
    for (int round = 0; round < tournament_size; ++round) winner = std::min(winner, random().below(population_.size()));
    return grid().row(population_[winner].point);
  }

  void learn(const Observation& seen) override {
    population_.insert(std::ranges::upper_bound(population_, seen.cost, {}, &Observation::cost), seen);
    if (population_.size() > population_size) population_.pop_back();
  }

  std::vector<Observation> population_;  ///< The best first.
};

}  // namespace

std::unique_ptr<Searcher> make_genetic(Briefing briefing) { return std::make_unique<Genetic>(std::move(briefing)); }

}  // namespace strop::detail
