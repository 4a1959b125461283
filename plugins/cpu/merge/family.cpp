// The merge family. The output is dealt out in equal jobs, and each job finds its own part of the inputs.
#include "common/arithmetic.hpp"
#include "cpu/cpu.hpp"
#include "cpu/families/cost.hpp"
#include "cpu/merge/merger.hpp"

namespace strop::cpu {
namespace {

using MergeJob = void (*)(const plugin::Merge&, const plugin::Arguments&, VectorMerge, std::int64_t begin,
                          std::int64_t end);

template <class Order, int value_bytes>
void merge_job(const plugin::Merge& problem, const plugin::Arguments& arguments, VectorMerge vector, std::int64_t begin,
               std::int64_t end) {
  Merger<Order, value_bytes>(problem, arguments, vector)(begin, end);
}

MergeJob job_for(const plugin::Merge& problem) {
  return plugin::with_key_order(problem.key(), problem.descending, [&]<class Order>(Order /*rank*/) {
    constexpr auto jobs = std::to_array<MergeJob>({merge_job<Order, 0>, merge_job<Order, 1>, merge_job<Order, 2>,
                                                   merge_job<Order, 4>, merge_job<Order, 8>, merge_job<Order, 16>});
    return jobs[std::bit_width(static_cast<unsigned>(problem.value_bytes()))];
  });
}

class MergeKernel final : public plugin::Kernel {
 public:
  MergeKernel(const plugin::Problem& problem, std::int64_t jobs, VectorMerge vector,
              std::shared_ptr<const Machine> machine)
      : problem_(problem), job_(job_for(problem_)), jobs_(jobs), vector_(vector), machine_(std::move(machine)) {}

  void run(const plugin::Arguments& arguments) const override {
    const std::int64_t size = problem_.size();
    const std::int64_t share = round_up(ceil_div(size, jobs_), 64);  // No two jobs write one cache line.
    const auto job = [&](std::int64_t index) {
      job_(problem_, arguments, vector_, std::min(size, index * share), std::min(size, (index + 1) * share));
    };
    if (jobs_ == 1) return job(0);
    machine_->threads().run(jobs_, std::cref(job));
  }

 private:
  plugin::Merge problem_;
  MergeJob job_;
  std::int64_t jobs_;
  VectorMerge vector_;
  std::shared_ptr<const Machine> machine_;
};

class MergeFamily final : public CpuFamily {
 public:
  using CpuFamily::CpuFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }

  /// `lanes` is the keys of one step. `jobs` is how many each thread gets, or 0 for the calling thread alone.
  std::vector<Config> space(const Target& target, const plugin::Problem& raw) const override {
    constexpr std::int64_t smallest_job = 1024;
    const plugin::Merge problem(raw);
    std::vector<Config> configs;
    for (const int lanes : {vector_loop(problem).lanes, 1}) {
      for (const int jobs : {0, 1, 4, 16}) {
        const bool useful = target.units > 1 && problem.size() >= smallest_job * jobs * target.units;
        if (lanes != 0 && (jobs == 0 || useful)) configs.push_back({{"lanes", lanes}, {"jobs", jobs}});
      }
    }
    return configs;
  }

  // The slower of the loop and the memory. Threads do not finish together, and the last job is what they wait for.
  Estimate estimate(const Target& target, const plugin::Problem& raw, const Config& config) const override {
    constexpr double searches = 2000;
    const plugin::Merge problem(raw);
    const double loop = cycles_for_a_key(problem, cost::real(config.integer("lanes")));
    const double jobs = cost::real(config.integer("jobs"));
    const double alone = cost::real(problem.size()) * (loop + (problem.key_bytes() + problem.value_bytes()) / 8.0);
    const double cycles = jobs == 0 ? alone : cost::fork + jobs * searches + alone / target.units * (1 + 0.1 / jobs);
    return {.us = cost::run_us + cycles / target.clock_hz * 1e6};
  }

  std::unique_ptr<plugin::Kernel> load(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::string_view /*binary*/) const override {
    const VectorMerge vector = config.integer("lanes") > 1 ? vector_loop(plugin::Merge(problem)) : VectorMerge{};
    const std::int64_t jobs = std::max<std::int64_t>(1, config.integer("jobs") * target.units);
    return std::make_unique<MergeKernel>(problem, jobs, vector, machine());
  }

 private:
  static VectorKind kind_of(const plugin::Merge& problem) {
    if (plugin::infinity_bits(problem.key()) != 0) return VectorKind::reals;
    return problem.values ? VectorKind::integer_pairs : VectorKind::integers;
  }

  static double cycles_for_a_key(const plugin::Merge& problem, double lanes) {
    const VectorKind kind = kind_of(problem);
    if (!problem.is_packed()) return 15;
    if (kind == VectorKind::integers) return lanes > 1 ? 8 / lanes : 4;
    return lanes > 1 ? 3 + 12 / lanes : kind == VectorKind::reals ? 9 : 5.5;
  }

  VectorMerge vector_loop(const plugin::Merge& problem) const {
    if (!problem.is_packed() || problem.value_bytes() > 8) return {};
    return vector_merge(machine()->simd().name, problem.key_bytes(), kind_of(problem));
  }
};

}  // namespace

std::unique_ptr<plugin::Family> make_merge(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{
      .name = "cpu_merge",
      .summary = "merge-path partitions, merged without branches or by vectors; any types and strides",
      .operations = "merge",
      .priority = 10};
  return std::make_unique<MergeFamily>(std::move(machine), "merge", description);
}

}  // namespace strop::cpu
