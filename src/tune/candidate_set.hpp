#pragma once

#include "runtime/family.hpp"
#include "search/grid.hpp"
#include "tune/experiment.hpp"
#include "tune/script.hpp"

namespace strop::detail {

/// Of each family with estimates, when there is no budget.
inline constexpr std::size_t default_evaluations = 112;

/// One family's candidates for a problem: a built-in family's, or the configs of a user's kernel.
struct CandidateSet {
  std::string family;
  std::string version;
  Engine engine;
  Space space;
  std::function<Trial(Point)> trial;
  std::vector<Point> ranking{};                    ///< The default first; then, if they have an order, all the others.
  std::vector<double> estimates{};                 ///< Of every point; empty without a cost model.
  std::optional<std::size_t> usual_evaluations{};  ///< For a search that has no budget.
  std::optional<Steering> steering{};
};

/// A set for each family among contenders that stand in the heuristic's order, and that outlive the sets.
std::vector<CandidateSet> candidate_sets(std::span<const Contender> ranked);

/// The best-ranked candidates of each family, as many as a search would try.
std::vector<Contender> shortlist(std::span<const Contender> ranked, const PlanOptions& options);

/// How many of its configs a search tries.
std::size_t allowance(const CandidateSet& set, const PlanOptions& options);

}  // namespace strop::detail
