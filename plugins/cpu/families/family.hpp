// What the vectorised families share.
#pragma once

#include "common/contraction.hpp"
#include "cpu/cpu.hpp"
#include "cpu/families/cost.hpp"
#include "cpu/jobs.hpp"

namespace strop::cpu {

inline Split split_of(const Config& config) {
  const std::string name = Config::to_string(*config.find("split"));
  return name == "rows" ? Split::rows : name == "columns" ? Split::columns : Split::none;
}

/// Only a small problem is worth trying on one thread of several.
inline std::vector<std::string> splits_for(const Target& target, const Contraction& problem) {
  if (target.units == 1) return {"none"};
  if (problem.flops() > 2e6) return {"rows", "columns"};
  return {"none", "rows", "columns"};
}

/// Whether the machine's matrix units are known to beat its vectors. Their tiles are 16 by 16, and 32 deep.
inline bool suits_tiles(const Machine& machine, const Contraction& problem) {
  return problem.a.dtype == problem.b.dtype && machine.has_tiles(problem.a.dtype) && problem.m() >= 8 &&
         problem.n() >= 16 && problem.k() >= 32 && problem.flops() >= 1e6;
}

/// These configs, and then each of them in pairs of bf16.
inline std::vector<Config> with_pairs_too(std::vector<Config> configs) {
  for (std::size_t at = 0, count = configs.size(); at < count; ++at) configs.emplace_back(configs[at]).set("pairs", 1);
  return configs;
}

/// The sizes up to the first that covers `extent`.
inline Dims useful(Dims sizes, std::int64_t extent) {
  sizes.erase(std::min(std::ranges::lower_bound(sizes, extent), sizes.end() - 1) + 1, sizes.end());
  return sizes;
}

/// Runs the jobs of all of a problem's phases as one list. A `Phase` has `jobs()` and `compute(arguments, job)`, and
/// `prepared_size()` and `prepare(arguments, buffer)` for its share of the prepared weights.
template <class Phase>
class PhasedKernel final : public plugin::Kernel {
 public:
  PhasedKernel(std::shared_ptr<const Machine> machine, const plugin::Problem& problem, const Config& config)
      : machine_(std::move(machine)), threaded_(split_of(config) != Split::none) {
    for (std::int64_t index = 0, count = phase_count(problem); index < count; ++index) {
      Phase& phase = phases_.emplace_back(*machine_, contraction_of(problem, index), config);
      phase.index();
      first_jobs_.push_back(first_jobs_.back() + phase.jobs().count());
      first_weights_.push_back(first_weights_.back() + phase.prepared_size());
    }
  }

  std::size_t prepared_bytes() const override { return first_weights_.back() * sizeof(float); }

  std::string prepared_form() const override {
    std::string form;
    if constexpr (requires { phases_[0].prepared_form(); }) {
      for (const Phase& phase : phases_) form += phase.prepared_form();
    }
    return form;
  }

  void prepare(const plugin::Arguments& arguments) const override {
    for (std::size_t index = 0; index < phases_.size(); ++index) {
      if (float* const buffer = weights(arguments, index)) phases_[index].prepare(arguments, buffer);
    }
  }

  void run(const plugin::Arguments& arguments) const override {
    const auto compute = [&](std::int64_t job) {
      const std::size_t index = std::ranges::upper_bound(first_jobs_, job) - first_jobs_.begin() - 1;
      phases_[index].compute(arguments, weights(arguments, index), phases_[index].jobs()[job - first_jobs_[index]]);
    };
    if (threaded_) return machine_->threads().run(first_jobs_.back(), std::cref(compute));
    for (std::int64_t job = 0; job < first_jobs_.back(); ++job) compute(job);
  }

 private:
  /// Null if the phase has none prepared.
  float* weights(const plugin::Arguments& arguments, std::size_t index) const {
    if (first_weights_[index] == first_weights_[index + 1]) return nullptr;
    return static_cast<float*>(arguments.prepared) + first_weights_[index];
  }

  std::shared_ptr<const Machine> machine_;
  bool threaded_;
  std::vector<Phase> phases_;
  Dims first_jobs_{0};
  Dims first_weights_{0};
};

/// A family whose kernels are phases of this kind. For its estimates, a `Phase` has `cycles()`.
template <class Phase>
class PhasedFamily : public CpuFamily {
 public:
  using CpuFamily::CpuFamily;

  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const final {
    Contraction given = contraction_of(problem);
    const bool yields = suits_tiles(*machine(), given);
    const Phase first(*machine(), std::move(given), config);
    const std::int64_t phases = phase_count(problem);
    const std::int64_t jobs = std::max<std::int64_t>(1, phases * first.jobs().count());
    const bool threaded = split_of(config) != Split::none && jobs > 1;
    const double job = cost::job + first.cycles() * cost::real(phases) / cost::real(jobs);
    const double cycles = threaded ? cost::fork + job * (cost::real(ceil_div(jobs, target.units) - 1) +
                                                         first.jobs().imbalance() * (1 + cost::straggling))
                                   : job * cost::real(jobs);
    return {.us = cost::run_us + cycles / target.clock_hz * 1e6, .yields = yields};
  }

  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem, const Config& config,
                                       std::string_view /*binary*/) const final {
    return std::make_unique<PhasedKernel<Phase>>(machine(), problem, config);
  }
};

}  // namespace strop::cpu
