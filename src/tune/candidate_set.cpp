#include "tune/candidate_set.hpp"

#include <map>

#include "search/search.hpp"

namespace strop::detail {
namespace {

/// No estimate is so far off that a candidate this much behind the best one could win.
constexpr double plausible_factor = 3;
/// A family whose best estimate is this far behind another's gets only a few tries, since each may cost a compilation.
constexpr double outsider_factor = 1.3;
constexpr std::size_t outsider_evaluations = 4;

/// `members` are in the heuristic's order.
CandidateSet set_of(const std::vector<const Contender*>& members, double best_us) {
  std::vector<Config> configs;
  configs.reserve(members.size());
  for (const Contender* member : members) configs.push_back(member->candidate.config);
  const Family& family = *members.front()->family;
  CandidateSet set{family.info().name, family.version(), family.info().engine, Space::of(configs), {}};

  std::vector<const Candidate*> by_point(set.space.size());
  std::size_t plausible = 0;
  set.estimates.resize(by_point.size());
  for (const Contender* member : members) {
    const Candidate& candidate = member->candidate;
    const Point point = set.space.find(candidate.config).value();
    if (std::exchange(by_point[point], &candidate) != nullptr) continue;
    set.ranking.push_back(point);
    set.estimates[point] = candidate.estimate.us.value_or(0);
    plausible += set.estimates[point] <= plausible_factor * best_us ? 1 : 0;
  }
  const bool outsider = std::ranges::min(set.estimates) > outsider_factor * best_us;
  if (!std::ranges::all_of(set.estimates, [](double us) { return us > 0 && us < infinity; })) set.estimates.clear();
  set.usual_evaluations = std::min(plausible, outsider ? outsider_evaluations : default_evaluations);
  set.trial = [by_point = std::move(by_point)](Point point) {
    const Candidate& candidate = *by_point[point];
    return Trial{candidate.name(), candidate.family, candidate.config.to_string()};
  };
  return set;
}

}  // namespace

std::vector<CandidateSet> candidate_sets(std::span<const Contender> ranked) {
  double best_us = infinity;
  std::vector<std::vector<const Contender*>> families;
  for (const Contender& contender : ranked) {
    best_us = std::min(best_us, contender.candidate.estimate.us.value_or(best_us));
    const auto own =
        std::ranges::find(families, contender.family, [](const auto& members) { return members.front()->family; });
    (own != families.end() ? *own : families.emplace_back()).push_back(&contender);
  }
  std::vector<CandidateSet> sets;
  sets.reserve(families.size());
  for (const auto& members : families) sets.push_back(set_of(members, best_us));
  return sets;
}

std::size_t allowance(const CandidateSet& set, const PlanOptions& options) {
  return allowance(options.budget, options.strategy, set.space.size(),
                   set.usual_evaluations.value_or(usual_evaluations));
}

std::vector<Contender> shortlist(std::span<const Contender> ranked, const PlanOptions& options) {
  PlanOptions untimed = options;
  untimed.budget.seconds.reset();
  std::map<std::string, std::size_t> left;
  for (const CandidateSet& set : candidate_sets(ranked)) left[set.family] = allowance(set, untimed);
  std::vector<Contender> chosen;
  for (const Contender& contender : ranked) {
    if (std::size_t& places = left[contender.candidate.family]; places > 0) {
      chosen.push_back(contender);
      --places;
    }
  }
  return chosen;
}

}  // namespace strop::detail
