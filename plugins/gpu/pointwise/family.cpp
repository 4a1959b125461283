#include "gpu/pointwise/spec.hpp"

#include "common/formula.hpp"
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
    const auto describe = [vector](const Operand* from) {
      PointwiseOperand to{};
      if (from != nullptr) std::ranges::reverse_copy(from->strides, to.strides);
      to.strides[0] *= vector;
      return to;
    };
    std::ranges::transform(operands_of(problem_), params_.inputs, describe);
    params_.out = describe(&problem_.out);
    std::ranges::reverse_copy(problem_.out.shape, params_.sizes);
    params_.sizes[0] /= vector;
    std::ranges::transform(params_.sizes, params_.divisors, [](i64 size) { return Divisor(size); });
    params_.vectors = problem_.count() / vector;
    params_.rank = static_cast<int>(problem_.out.shape.size());
  }

  void run(const Arguments& arguments) const override {
    PointwiseParams params = params_;
    for (PointwiseOperand* to = params.inputs; const Operand* from : operands_of(problem_))
      to++->data = from != nullptr ? from->address(arguments) : nullptr;
    params.out.data = problem_.out.address(arguments);
    std::ranges::copy(scalars_of(problem_, arguments), params.scalars);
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
    const auto narrow_for = [&width](const Operand* operand) {
      if (operand == nullptr || operand->strides.back() == 0) return;
      const Dims outer(operand->strides.begin(), operand->strides.end() - 1);
      width = operand->strides.back() == 1 ? vector_width(*operand, width, outer) : 1;
    };
    std::ranges::for_each(operands_of(problem), narrow_for);
    narrow_for(&problem.out);
    return width;
  }

  std::string spec(const Target& /*target*/, const plugin::Problem& raw, const Config& config) const override {
    const plugin::Pointwise problem(raw);
    return "PointwiseSpec" +
           initialiser(PointwiseSpec{program_of(problem), problem.out.dtype, integer(config, "vector")});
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
                                        .priority = 10,
                                        .understands = "program"};
  return std::make_unique<pointwise::PointwiseFamily>(runtime, description);
}

}  // namespace strop::gpu
