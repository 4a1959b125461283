#include "graph/judge.hpp"

#include "operations/list.hpp"
#include "problem/fail.hpp"

namespace strop::detail {

std::optional<std::pair<double, double>> Judge::times_of(const Proposal& proposal) try {
  std::vector<Problem> all;
  std::vector<Problem> fresh;
  for (const auto* steps : {&proposal.before, &proposal.after}) {
    for (const Description& step : *steps) {
      const Problem& problem = all.emplace_back(make_problem(step));
      if (!times_.contains(problem) && std::ranges::count(fresh, problem) == 0) fresh.push_back(problem);
    }
  }
  for (std::size_t index = 0; const std::optional<double>& us : estimate_(fresh)) times_[fresh[index++]] = us;
  std::pair<double, double> totals;
  for (std::size_t index = 0; index < all.size(); ++index) {
    const std::optional<double>& us = times_.at(all[index]);
    if (!us) return std::nullopt;
    (index < proposal.before.size() ? totals.first : totals.second) += *us;
  }
  return totals;
} catch (const Error&) {
  return std::nullopt;  // If the options are at fault, the steps that stay will say so.
}

bool Judge::accepts(const Proposal& proposal) {
  const auto& [what, node, before, after, portable] = proposal;
  // Estimates are rough, and fewer launches also spare the host.
  const double benefit_of_doubt = after.size() > before.size() ? 0.95 : 1.05;
  const std::string choice = fmt::format("{}: {}", node, what);
  bool wanted = earlier_ ? earlier_->contains(choice) : portable;
  if (estimate_) {
    const auto times = times_of(proposal);
    const auto [apart, fused] = times.value_or(std::pair(0.0, 0.0));
    wanted = times && fused <= apart * benefit_of_doubt;
    if (!wanted) {
      note(node, times ? fmt::format("{}, but that is estimated at {:.1f} µs against {:.1f}", choice, fused, apart)
                       : fmt::format("{}, but no eligible kernel is known to be faster at that", choice));
    }
  }
  if (wanted) accepted_.insert(choice);
  return wanted;
}

std::vector<std::string> Judge::notes_on(std::span<const std::string> nodes) const {
  std::vector<std::string> notes;
  for (const std::string& node : nodes) {
    for (auto [each, end] = notes_.equal_range(node); each != end; ++each) notes.push_back(each->second);
  }
  return notes;
}

}  // namespace strop::detail
