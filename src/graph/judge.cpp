#include "graph/judge.hpp"

#include "operations/list.hpp"
#include "problem/fail.hpp"

namespace strop::detail {

std::optional<double> Judge::time_of(std::span<const Description> steps) try {
  double total = 0;
  for (const Description& step : steps) {
    const Problem problem = make_problem(step);
    const auto [known, fresh] = times_.try_emplace(problem.key());
    if (fresh) known->second = estimate_(problem);
    if (!known->second) return std::nullopt;
    total += *known->second;
  }
  return total;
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
    const std::optional<double> fused = time_of(after);
    const std::optional<double> apart = fused ? time_of(before) : std::nullopt;
    wanted = apart && *fused <= *apart * benefit_of_doubt;
    if (!wanted) {
      note(node, apart ? fmt::format("{}, but that is estimated at {:.1f} µs against {:.1f}", choice, *fused, *apart)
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
