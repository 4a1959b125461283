// The one routine that times everything.
#pragma once

#include "check/workbench.hpp"

namespace strop::detail {

struct Effort {
  double sample_us;  ///< How long each sample runs.
  int rounds;
};

inline constexpr Effort search_effort{300, 3};
inline constexpr Effort final_effort{1500, 7};
inline constexpr Effort report_effort{2000, 15};

struct Timed {
  Workbench* bench;
  const Kernel* kernel;
  Measurement* measurement;  ///< Its `us` is a rough time on entry, and the median on return.
};

/// Samples the kernels in turn, round after round, so that a device that slows as it warms favours none. `proceed` is
/// asked after each sample, and makes the round the last by saying no.
void time_alternately(std::span<const Timed> kernels, Effort effort, const std::function<bool()>& proceed = {});

/// Runs `step`. If it throws, the result is a measurement with this outcome and the error as its reason.
template <class Step>
Measurement attempt(Outcome failure, Step step) {
  try {
    return step();
  } catch (const Error& error) {
    return {.outcome = failure, .reason = error.what()};
  }
}

}  // namespace strop::detail
