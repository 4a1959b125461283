// Decides the fusions that are not always faster, and keeps what `explain` says of them.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <unordered_map>

#include "problem/description.hpp"
#include "problem/problem_data.hpp"

namespace strop::detail {

class Judge {
 public:
  /// Each problem's time in microseconds. Nothing if no kernel takes it, or none has an estimate.
  using Estimate = std::function<std::vector<std::optional<double>>(std::span<const Problem>)>;
  using Choices = std::set<std::string>;

  struct Proposal {
    std::string_view what;  ///< As a clause: "its siblings could join it".
    std::string node{};
    std::vector<Description> before{};
    std::vector<Description> after{};
    bool portable = true;  ///< Every device has kernels for it.
  };

  /// For no device in particular. It accepts what is portable.
  Judge() = default;
  explicit Judge(Estimate estimate) : estimate_(std::move(estimate)) {}
  /// Repeats what an earlier one has chosen.
  explicit Judge(Choices earlier) : earlier_(std::move(earlier)) {}

  bool accepts(const Proposal& proposal);
  const Choices& accepted() const { return accepted_; }

  void note(const std::string& node, std::string text) { notes_.emplace(node, std::move(text)); }
  std::vector<std::string> notes_on(std::span<const std::string> nodes) const;

 private:
  /// Before and after. Nothing unless both are known.
  std::optional<std::pair<double, double>> times_of(const Proposal& proposal);

  Estimate estimate_;
  std::optional<Choices> earlier_;
  Choices accepted_;
  std::unordered_map<Problem, std::optional<double>, ProblemHash> times_;
  std::multimap<std::string, std::string> notes_;
};

}  // namespace strop::detail
