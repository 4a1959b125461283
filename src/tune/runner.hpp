#pragma once

#include <span>

#include "search/deadline.hpp"
#include "strop/measurement.hpp"
#include "tune/experiment.hpp"

namespace strop::detail {

/// Where an experiment's trials are built, checked and timed: in this process, or in a worker. A trial's failure is a
/// result; a runner throws only when it cannot serve any.
class Runner {
 public:
  virtual ~Runner() = default;

  /// Builds on all cores what is about to be measured.
  virtual void build(std::span<const Trial> trials, const Deadline& deadline) = 0;

  /// Checks a trial and, unless that one run shows that it cannot approach `best_us`, times it. Gives nothing if it
  /// was abandoned at the deadline, which one that is `needed` never is.
  virtual std::optional<Measurement> measure(const Trial& trial, double best_us, const Deadline& deadline,
                                             bool needed) = 0;

  /// Times trials again in alternation, given their earlier results. Gives nothing if one of them failed.
  virtual std::optional<std::vector<Measurement>> compare(std::span<const Trial> trials,
                                                          std::vector<Measurement> earlier,
                                                          const Deadline& deadline) = 0;
};

}  // namespace strop::detail
