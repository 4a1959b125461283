#include "gpu/resample/spec.hpp"

#include "gpu/shared/nest.hpp"

namespace strop::gpu {
namespace resample {
namespace {

constexpr std::int64_t most_unrolled_taps = 36;
constexpr std::int64_t longest_float_run = 256;

bool needs_64_bits(const plugin::Resample& problem) {
  constexpr double limit = 1 << 30;
  const auto reaches_far = [](const Tensor& tensor) {
    double reach = 0;
    for (std::size_t dim = 0; dim < tensor.shape.size(); ++dim)
      reach += real(tensor.shape[dim]) * std::abs(real(tensor.strides[dim]));
    return std::max(reach, real(plugin::count_of(tensor))) > limit;
  };
  return reaches_far(problem.x) || reaches_far(problem.y) ||
         std::ranges::any_of(problem.axes, [](const plugin::ResampleAxis& axis) {
           return real(axis.outputs + 1) * real(axis.step) +
                      real(std::abs(axis.start) + axis.size + axis.counted_end + axis.divisor) >
                  limit;
         });
}

ResampleSpec spec_of(const plugin::Problem& raw, const Config& config) {
  const plugin::Resample problem(raw);
  const auto& [x, y, sampling, largest, axes] = problem;
  const auto taps = [&](const plugin::ResampleAxis& axis) {
    return axis.most_taps == 1 || problem.most_taps() <= most_unrolled_taps ? narrow(axis.most_taps) : 0;
  };
  return {.sampling = sampling,
          .largest = largest,
          .x = x.dtype,
          .y = y.dtype,
          .rank = narrow(std::ssize(raw.operand("x").shape)) - 2,
          .channels_last = std::abs(y.strides[1]) < std::abs(y.strides[4]),
          .vector = vector_along(y, 1, vector_along(x, 1, full_alignment / size_of(x.dtype))),
          .columns = integer(config, "columns"),
          .deep = taps(axes[0]),
          .high = taps(axes[1]),
          .wide = taps(axes[2]),
          .long_run = !largest && problem.most_taps() > longest_float_run,
          .huge = needs_64_bits(problem)};
}

ResampleParams params_of(const plugin::Resample& problem, const ResampleSpec& spec) {
  ResampleParams params{};
  std::ranges::copy(problem.y.shape, params.sizes);
  params.sizes[1] /= spec.vector;
  params.sizes[4] = ceil_div(params.sizes[4], spec.columns);
  params.total = std::accumulate(params.sizes, params.sizes + 5, i64{1}, std::multiplies());
  std::ranges::transform(params.sizes, params.divisors, [](i64 size) { return Divisor(size); });
  std::ranges::copy(problem.x.strides, params.x_strides);
  std::ranges::copy(problem.y.strides, params.y_strides);
  std::ranges::copy(problem.axes, params.axes);
  std::ranges::transform(problem.axes, params.axis_divisors,
                         [](const plugin::ResampleAxis& axis) { return Divisor(axis.divisor); });
  return params;
}

class ResampleKernel final : public plugin::Kernel {
 public:
  ResampleKernel(const Target& target, const plugin::Problem& problem, const ResampleSpec& spec,
                 std::shared_ptr<const Module> module)
      : problem_(problem),
        params_(params_of(problem_, spec)),
        launch_(std::move(module), target, "resample",
                {blocks_for(params_.total, ResampleSpec::threads), ResampleSpec::threads}) {}

  void run(const Arguments& arguments) const override {
    ResampleParams params = params_;
    params.x = problem_.x.address(arguments);
    params.y = problem_.y.address(arguments);
    launch_(params, arguments.stream);
  }

 private:
  plugin::Resample problem_;
  ResampleParams params_;
  Launcher launch_;
};

class Resample final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }

  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& raw) const override {
    const plugin::Resample problem(raw);
    std::vector<Config> configs{{{"columns", 1}}};
    for (const int columns : {2, 4}) {
      if (columns <= problem.axes[2].outputs && problem.most_taps() <= most_unrolled_taps / columns)
        configs.push_back({{"columns", columns}});
    }
    return configs;
  }

  // A thread's columns share the work on its index, but leave fewer threads to hide its waits.
  Estimate estimate(const Target& target, const plugin::Problem& raw, const Config& config) const override {
    const plugin::Resample problem(raw);
    const ResampleSpec spec = spec_of(raw, config);
    const double threads = real(params_of(problem, spec).total);
    const double taps = real(problem.most_taps()) * spec.columns;
    const double instructions = 80 + 25 * spec.columns + taps * (4 + 2 * spec.vector);
    const double issuing = threads * instructions / (96.0 * target.units * target.clock_hz) * 1e6;
    const double moving = (real(count_of(problem.x)) * size_of(spec.x) + real(count_of(problem.y)) * size_of(spec.y)) /
                          target.bandwidth * 1e6;
    const double waiting = std::ceil(threads / (1024.0 * target.units)) * (0.6 + taps * (spec.wide == 0 ? 0.12 : 0.03));
    return {.us = 1.3 + smooth_max(issuing, moving, waiting)};
  }

 private:
  std::string spec(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    return "ResampleSpec" + initialiser(spec_of(problem, config));
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    return std::make_unique<ResampleKernel>(target, problem, spec_of(problem, config), std::move(module));
  }
};

}  // namespace
}  // namespace resample

std::unique_ptr<plugin::Family> make_resample(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{.name = "resample",
                                        .summary = "a vector of channels for each thread; any strides and types",
                                        .operations = "pool,resize",
                                        .priority = 10};
  return std::make_unique<resample::Resample>(runtime, description);
}

}  // namespace strop::gpu
