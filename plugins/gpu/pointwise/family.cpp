#include "gpu/pointwise/spec.hpp"

#include <bit>
#include <numeric>

#include "common/formula.hpp"
#include "gpu/shared/nest.hpp"

namespace strop::gpu {
namespace pointwise {
namespace {

/// Those that are absent are null.
std::array<const Operand*, pointwise_tensors> tensors_of(const plugin::Pointwise& problem) {
  std::array<const Operand*, pointwise_tensors> tensors{};
  std::ranges::copy(operands_of(problem), tensors.begin());
  tensors[pointwise_out] = &problem.out;
  return tensors;
}

/// How threads take a problem's elements.
struct Launch {
  PointwiseSpec spec;
  PointwiseParams params{};
  bool scatters_reads = false;

  Launch(const plugin::Pointwise& problem, bool turning) : spec{program_of(problem), 0, problem.out.dtype, 1, 0, 1} {
    if (problem.integers) spec.integers = integer_steps(spec.program);
    const auto tensors = tensors_of(problem);
    const std::size_t last = problem.out.shape.size() - 1;
    std::size_t across = last;
    spec.vector = full_alignment / std::max(size_of(spec.out), 2);
    for (unsigned index = 0; index < pointwise_tensors; ++index) {
      const Operand* const tensor = tensors[index];
      if (tensor == nullptr || (index != pointwise_out && tensor->strides[last] == 0)) continue;
      const std::size_t inner = std::ranges::find(tensor->strides, 1) - tensor->strides.begin();
      // More than two squares would not fit the registers.
      if (turning && inner < last && index != pointwise_out && is_real(tensor->dtype) &&
          std::popcount(spec.turned) < 2 && (across == last || across == inner)) {
        spec.rows =
            vector_along(*tensor, inner, spec.turned == 0 ? full_alignment / size_of(tensor->dtype) : spec.rows);
        spec.turned |= 1U << index;
        across = inner;
      } else {
        spec.vector = vector_along(*tensor, last, spec.vector);
        scatters_reads |= tensor->strides[last] != 1;
      }
    }
    for (unsigned index = 0; index < pointwise_tensors; ++index) {
      if (tensors[index] == nullptr) continue;
      params.steps[index] = tensors[index]->strides[(spec.turned >> index & 1U) != 0 ? last : across];
      if (tensors[index]->strides[last] == 0) params.repeated |= 1U << index;
    }
    params.nest = nest_of(tensors, 0, last + 1, spec.vector);
    const std::size_t loop = last - across;
    params.nest.total /= spec.rows;
    params.nest.divisors[loop] = Divisor(params.nest.sizes[loop] /= spec.rows);
    for (i64& stride : params.nest.strides[loop]) stride *= spec.rows;
    if (spec.turned != 0) share_lines(params.nest, loop);
  }

  /// Makes up to four steps of a loop the innermost, so that neighbouring lanes read whole sectors of a turned tensor.
  static void share_lines(Nest<pointwise_tensors>& nest, std::size_t loop) {
    const i64 lanes = std::gcd(nest.sizes[loop], 4);
    if (nest.rank == nest_rank) return;
    const auto place = [&nest](std::size_t to, std::size_t from, i64 size, i64 step) {
      nest.divisors[to] = Divisor(nest.sizes[to] = size);
      std::ranges::transform(nest.strides[from], nest.strides[to], [step](i64 stride) { return stride * step; });
    };
    for (std::size_t dim = nest.rank++; dim > 0; --dim) place(dim, dim - 1, nest.sizes[dim - 1], 1);
    place(0, loop + 1, lanes, 1);
    place(loop + 1, loop + 1, nest.sizes[loop + 1] / lanes, lanes);
  }

  Launch(const plugin::Problem& problem, const Config& config)
      : Launch(plugin::Pointwise(problem), config.find("rows") != nullptr) {}
};

class PointwiseKernel final : public plugin::Kernel {
 public:
  PointwiseKernel(const Target& target, const plugin::Problem& problem, const Config& config,
                  std::shared_ptr<const Module> module)
      : problem_(problem),
        params_(Launch(problem, config).params),
        launch_(std::move(module), target, "pointwise",
                {blocks_for(params_.nest.total, config.integer("threads")), integer(config, "threads")}) {}

  void run(const Arguments& arguments) const override {
    PointwiseParams params = params_;
    std::ranges::transform(tensors_of(problem_), params.tensors,
                           [&](const Operand* each) { return each != nullptr ? each->address(arguments) : nullptr; });
    std::ranges::copy(scalars_of(problem_, arguments), params.scalars);
    launch_(params, arguments.stream);
  }

 private:
  plugin::Pointwise problem_;
  PointwiseParams params_;
  Launcher launch_;
};

class PointwiseFamily final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }

  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& raw) const override {
    const plugin::Pointwise problem(raw);
    std::vector<Config> configs;
    for (const int threads : {256, 128, pointwise_most_threads})
      configs.push_back({{"vector", Launch(problem, false).spec.vector}, {"threads", threads}});
    const PointwiseSpec turning = Launch(problem, true).spec;
    for (const int threads : {128, 256}) {
      if (turning.rows > 1)
        configs.push_back({{"vector", turning.vector}, {"rows", turning.rows}, {"threads", threads}});
    }
    return configs;
  }

  // A launch, and a pass over the memory, in which L1 serves one scattered load at a time. Only a measurement can tell
  // the sizes of block apart.
  Estimate estimate(const Target& target, const plugin::Problem& raw, const Config& config) const override {
    const plugin::Pointwise problem(raw);
    const Launch launch(raw, config);
    double bytes = 0;
    for (const Operand* tensor : tensors_of(problem)) bytes += tensor != nullptr ? distinct_bytes(*tensor) : 0;
    const double scattered = real(problem.count()) * (launch.scatters_reads     ? 1
                                                      : launch.spec.turned != 0 ? 1.0 / launch.spec.rows
                                                                                : 0);
    return {.us = (launch.spec.turned != 0 ? 1.8 : 1.5) +
                  smooth_max(bytes / target.bandwidth, scattered / target.units / target.clock_hz) * 1e6};
  }

 private:
  std::string spec(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    return "PointwiseSpec" + initialiser(Launch(problem, config).spec);
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    return std::make_unique<PointwiseKernel>(target, problem, config, std::move(module));
  }
};

}  // namespace
}  // namespace pointwise

std::unique_ptr<plugin::Family> make_pointwise(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{.name = "pointwise",
                                        .summary = "a vector of elements for each thread; any shape, strides and types",
                                        .operations = "pointwise",
                                        .priority = 10,
                                        .understands = "program,integers"};
  return std::make_unique<pointwise::PointwiseFamily>(runtime, description);
}

}  // namespace strop::gpu
