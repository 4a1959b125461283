#include "check/timing.hpp"

#include <algorithm>
#include <deque>

namespace strop::detail {

void time_alternately(std::span<const Timed> kernels, Effort effort, const std::function<bool()>& proceed) {
  // A kernel that takes seconds needs neither a warm-up nor many samples.
  constexpr double patience_us = 1e6;
  // Where the cache is meant to be warm, the last kernel has taken it. Beyond this length, that does not show.
  constexpr double cooling_us = 20'000;
  std::deque<Workbench::Loop> loops;
  for (const auto& [bench, kernel, measurement] : kernels) {
    const Workbench::Loop& loop = loops.emplace_back(*bench, *kernel, measurement->us, effort.sample_us);
    if (measurement->us * effort.rounds < patience_us) loop.sample();
    if (proceed) proceed();  // Whatever it says, each needs a sample.
  }
  std::vector<std::vector<double>> samples(kernels.size());
  for (int round = 0; round < effort.rounds; ++round) {
    bool wanted = true;
    for (std::size_t index = 0; index < kernels.size(); ++index) {
      const auto& [bench, kernel, measurement] = kernels[index];
      if (round * measurement->us < patience_us) {
        if (kernels.size() > 1 && bench->times_warm() && measurement->us < cooling_us) loops[index].sample();
        samples[index].push_back(loops[index].sample());
      }
      if (proceed) wanted = proceed();
    }
    if (!wanted) break;
  }
  for (std::size_t index = 0; index < kernels.size(); ++index) {
    std::vector<double>& times = samples[index];
    std::ranges::sort(times);
    const double median = times[times.size() / 2];
    kernels[index].measurement->us = median;
    kernels[index].measurement->spread =
        median > 0 ? (times[times.size() * 3 / 4] - times[times.size() / 4]) / median : 0;
  }
}

}  // namespace strop::detail
