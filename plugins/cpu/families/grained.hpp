// A family whose one parameter is the `grain`: about how many elements a thread's job has.
#pragma once

#include <functional>

#include "common/arithmetic.hpp"
#include "cpu/cpu.hpp"
#include "cpu/families/cost.hpp"

namespace strop::cpu {

struct Work {
  std::int64_t jobs;
  double cycles;  ///< Of each.
};

/// A `Kernel` is cheap to make from a problem, a grain and the machine, and tells its `work()`. It may have a static
/// `refusal`.
template <class Kernel>
class GrainedFamily final : public CpuFamily {
 public:
  using CpuFamily::CpuFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& problem) const override {
    if constexpr (requires { Kernel::refusal(problem); }) return Kernel::refusal(problem);
    return {};
  }

  /// The largest grain gives one job, which needs no workspace to share its sums.
  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& problem) const override {
    std::vector<Config> configs;
    std::int64_t jobs = -1;
    for (const std::int64_t grain : Dims{1 << 12, 1 << 15, 1 << 18, std::int64_t{1} << 60}) {
      const std::int64_t own = Kernel(problem, grain, machine()).work().jobs;
      if (std::exchange(jobs, own) != own) configs.push_back({{"grain", grain}});
    }
    return configs;
  }

  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const Kernel kernel(problem, config.integer("grain"), machine());
    const auto [jobs, each] = kernel.work();
    const double rounds = cost::real(ceil_div(jobs, target.units)) + (target.units > 1 ? cost::straggling : 0);
    const double cycles = jobs > 1 ? cost::fork + rounds * (cost::job + each) : each;
    return {.us = cost::run_us + cycles / target.clock_hz * 1e6, .workspace_bytes = kernel.workspace_bytes()};
  }

  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem, const Config& config,
                                       std::string_view /*binary*/) const override {
    return std::make_unique<Kernel>(problem, config.integer("grain"), machine());
  }
};

}  // namespace strop::cpu
