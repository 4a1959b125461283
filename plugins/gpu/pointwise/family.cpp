#include "gpu/pointwise/spec.hpp"

#include "gpu/runtime/family.hpp"

namespace strop::gpu {
namespace pointwise {
namespace {

static_assert(pointwise_rank == max_rank);

class PointwiseKernel final : public plugin::Kernel {
 public:
  PointwiseKernel(const Target& target, const plugin::Problem& problem, int vector, int threads,
                  std::shared_ptr<const Module> module)
      : problem_(problem),
        launch_(std::move(module), target, "pointwise",
                {.blocks = blocks_for(problem_.count() / vector, threads), .threads = threads}) {
    const auto describe = [vector](PointwiseOperand& to, const std::optional<Operand>& from) {
      if (from) std::ranges::reverse_copy(from->strides, to.strides);
      to.strides[0] *= vector;
    };
    describe(params_.x, problem_.x);
    describe(params_.scale, problem_.scale);
    describe(params_.variance, problem_.variance);
    describe(params_.bias, problem_.bias);
    describe(params_.out, problem_.out);
    std::ranges::reverse_copy(problem_.out.shape, params_.sizes);
    params_.sizes[0] /= vector;
    std::ranges::transform(params_.sizes, params_.divisors, [](i64 size) { return Divisor(size); });
    params_.vectors = problem_.count() / vector;
    params_.rank = static_cast<int>(problem_.out.shape.size());
  }

  void run(const Arguments& arguments) const override {
    PointwiseParams params = params_;
    params.x.data = problem_.x.address(arguments);
    if (problem_.scale) params.scale.data = problem_.scale->address(arguments);
    if (problem_.variance) params.variance.data = problem_.variance->address(arguments);
    if (problem_.bias) params.bias.data = problem_.bias->address(arguments);
    params.out.data = problem_.out.address(arguments);
    params.alpha = problem_.alpha.value(arguments);
    params.epsilon = problem_.epsilon.value(arguments);
    params.slope = problem_.slope.value(arguments);
    launch_(params, arguments.stream);
  }

 private:
  plugin::Pointwise problem_;
  PointwiseParams params_{};
  Launcher launch_;
};

class PointwiseFamily final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }

  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& raw) const override {
    const int vector = widest_vector(plugin::Pointwise(raw));
    std::vector<Config> configs;
    for (const int threads : {256, 128, pointwise_most_threads}) {
      configs.push_back({{"vector", vector}, {"threads", threads}});
    }
    return configs;
  }

  // A launch, and a pass over the memory. Only a measurement can tell the sizes of block apart.
  Estimate estimate(const Target& target, const plugin::Problem& raw, const Config& /*config*/) const override {
    const plugin::Pointwise problem(raw);
    const double bytes = real(problem.count()) * (size_of(problem.x.dtype) + size_of(problem.out.dtype));
    return {.us = 1.5 + bytes / target.bandwidth * 1e6};
  }

 private:
  static int widest_vector(const plugin::Pointwise& problem) {
    int width = vector_width(problem.out, full_alignment / size_of(problem.out.dtype), {problem.out.shape.back()});
    for (const auto& operand : {{problem.x}, problem.scale, problem.variance, problem.bias, {problem.out}}) {
      if (!operand || operand->strides.back() == 0) continue;
      if (operand->strides.back() != 1) return 1;
      width = vector_width(*operand, width, Dims(operand->strides.begin(), operand->strides.end() - 1));
    }
    return width;
  }

  std::string spec(const Target& /*target*/, const plugin::Problem& raw, const Config& config) const override {
    const plugin::Pointwise problem(raw);
    const auto type = [](const std::optional<Operand>& operand) { return name_of(operand ? operand->dtype : f32); };
    return fmt::format(
        "PointwiseSpec{{.x = {}, .scale = {}, .variance = {}, .bias = {}, .out = {}, .has_scale = {}, "
        ".has_variance = {}, .has_bias = {}, .activation = Activation::{}, .vector = {}}}",
        type(problem.x), type(problem.scale), type(problem.variance), type(problem.bias), type(problem.out),
        problem.scale.has_value(), problem.variance.has_value(), problem.bias.has_value(), name_of(problem.activation),
        integer(config, "vector"));
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    return std::make_unique<PointwiseKernel>(target, problem, integer(config, "vector"), integer(config, "threads"),
                                             std::move(module));
  }
};

}  // namespace
}  // namespace pointwise

std::unique_ptr<plugin::Family> make_pointwise(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{.name = "pointwise",
                                        .summary = "a vector of elements for each thread; any shape, strides and types",
                                        .operations = "pointwise",
                                        .priority = 10};
  return std::make_unique<pointwise::PointwiseFamily>(runtime, description);
}

}  // namespace strop::gpu
