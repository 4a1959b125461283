#include "gpu/quantise/spec.hpp"

#include <bit>

#include "gpu/shared/nest.hpp"

namespace strop::gpu {
namespace quantise {
namespace {

struct Launch {
  QuantiseSpec spec;
  QuantiseParams params{};

  Launch(const Target& target, const plugin::Quantise& problem) {
    const std::size_t last = problem.x.shape.size() - 1;
    int vector = vector_along(problem.x, last, vector_along(problem.y, last, 8));
    while (problem.block_columns % vector != 0) vector /= 2;
    const i64 vectors = problem.block_rows * problem.block_columns / vector;
    const auto team =
        static_cast<int>(std::bit_ceil<unsigned>(std::min<i64>(ceil_div(vectors, 2), QuantiseSpec::threads)));
    // A block is split only if it is too large to be read again from the cache, or leaves the device idle.
    const i64 chunks = ceil_div(vectors, team * QuantiseSpec::held);
    const i64 wanted = chunks <= 4 ? 1 : ceil_div(i64{8} * target.units, std::max<i64>(problem.blocks(), 1));
    params.part_vectors = ceil_div(chunks, wanted) * team * QuantiseSpec::held;
    params.parts = ceil_div(vectors, params.part_vectors);
    params.columns = problem.columns();
    params.block_rows = problem.block_rows;
    params.block_vectors = problem.block_columns / vector;
    params.across = problem.scale.shape.back();
    params.blocks = problem.blocks();
    params.x_stride = problem.x.strides.back();
    params.y_stride = problem.y.strides.back();
    params.rows = nest_of<2>({&problem.x, &problem.y}, 0, last);
    params.scales = nest_of<1>({&problem.scale}, 0, last + 1);
    spec = {problem.x.dtype, problem.y.dtype,  problem.scale.dtype,    problem.is_given, vector, team,
            chunks == 1,     params.parts > 1, problem.block_rows == 1};
  }

  std::size_t workspace_bytes() const {
    return spec.split && !spec.is_given ? params.blocks * params.parts * sizeof(float) : 0;
  }

  Grid grid() const {
    return {blocks_for(params.blocks * params.parts, QuantiseSpec::threads / spec.team), QuantiseSpec::threads,
            QuantiseSpec::threads / warp_size * sizeof(float)};
  }
};

class QuantiseKernel final : public plugin::Kernel {
 public:
  QuantiseKernel(const Target& target, const plugin::Problem& problem, const std::shared_ptr<const Module>& module)
      : problem_(problem),
        launch_(target, problem_),
        gather_(module, target, "gather_magnitudes", launch_.grid()),
        quantise_(module, target, "quantise", launch_.grid()) {}

  std::size_t workspace_bytes() const override { return launch_.workspace_bytes(); }

  void run(const Arguments& arguments) const override {
    QuantiseParams params = launch_.params;
    params.x = problem_.x.address(arguments);
    params.y = problem_.y.address(arguments);
    params.scale = problem_.scale.address(arguments);
    params.partials = static_cast<float*>(arguments.workspace);
    if (workspace_bytes() != 0) gather_(params, arguments.stream);
    quantise_(params, arguments.stream);
  }

 private:
  plugin::Quantise problem_;
  Launch launch_;
  Launcher gather_;
  Launcher quantise_;
};

class Quantise final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }
  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& /*problem*/) const override {
    return {Config{}};
  }

  Estimate estimate(const Target& target, const plugin::Problem& raw, const Config& /*config*/) const override {
    const plugin::Quantise problem(raw);
    const Launch launch(target, problem);
    const double bytes = distinct_bytes(problem.x) * (launch.spec.resident ? 1 : 1.5) + distinct_bytes(problem.y);
    return {.us = (launch.workspace_bytes() != 0 ? 4 : 2) + 1.3e6 * bytes / target.bandwidth,
            .workspace_bytes = launch.workspace_bytes()};
  }

 private:
  std::string spec(const Target& target, const plugin::Problem& problem, const Config& /*config*/) const override {
    return "QuantiseSpec" + initialiser(Launch(target, plugin::Quantise(problem)).spec);
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& /*config*/,
                                       std::shared_ptr<const Module> module) const override {
    return std::make_unique<QuantiseKernel>(target, problem, module);
  }
};

}  // namespace
}  // namespace quantise

std::unique_ptr<plugin::Family> make_quantise(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{.name = "quantise",
                                        .summary = "a team of threads for each block; any strides and types",
                                        .operations = "quantise",
                                        .priority = 10};
  return std::make_unique<quantise::Quantise>(runtime, description);
}

}  // namespace strop::gpu
