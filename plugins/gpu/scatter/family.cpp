#include "gpu/scatter/spec.hpp"

#include "gpu/shared/nest.hpp"

namespace strop::gpu {
namespace scatter {
namespace {

struct Launch {
  plugin::Indexed problem;
  ScatterSpec spec;
  ScatterParams params{};

  Launch(const plugin::Problem& raw, const Config& config)
      : problem(raw),
        spec{problem.indices.dtype, size_of(problem.y.dtype), 1, integer(config, "unroll"),
             raw.integer("checked", 0) != 0} {
    const std::size_t axis = problem.axis();
    std::size_t set_rank = axis;
    while (set_rank > 0 && problem.indices.strides[set_rank - 1] == 0) --set_rank;
    if (set_rank < axis) spec.vector = full_alignment / spec.size;
    for (const Operand* moved : {&problem.y, &problem.x, &*problem.updates})
      spec.vector = vector_along(*moved, axis - 1, spec.vector);

    params.sets = nest_of(tensors(), 0, set_rank);
    params.slice = nest_of(tensors(), set_rank, axis, spec.vector);
    std::ranges::transform(tensors(), params.steps, [](const Operand* each) { return each->strides.back(); });
    params.size = problem.size();
    params.updates_in_set = problem.indices.shape.back();
    params.pieces = ceil_div(params.slice.total, spec.unroll * warp_size);
    const auto [y, x] = problem.in_order_of_y();
    params.all = nest_of<2>({&y, &x}, 0, axis + 1, spec.vector);
  }

  std::array<const Operand*, ScatterParams::count> tensors() const {
    return {&problem.y, &problem.x, &*problem.updates, &problem.indices};
  }
  i64 warps() const { return params.sets.total * params.updates_in_set * params.pieces; }
};

class ScatterKernel final : public plugin::Kernel {
 public:
  ScatterKernel(const Target& target, Launch launch, const std::shared_ptr<const Module>& module)
      : launch_(std::move(launch)),
        copy_(module, target, "copy_input",
              {blocks_for(launch_.params.all.total, ScatterSpec::threads), ScatterSpec::threads}),
        scatter_(module, target, "scatter",
                 {blocks_for(launch_.warps(), ScatterSpec::threads / warp_size), ScatterSpec::threads}) {}

  void run(const Arguments& arguments) const override {
    ScatterParams params = launch_.params;
    std::ranges::transform(launch_.tensors(), params.tensors,
                           [&](const Operand* each) { return each->address(arguments); });
    if (params.tensors[ScatterParams::x] != params.tensors[ScatterParams::y]) copy_(params, arguments.stream);
    scatter_(params, arguments.stream);
  }

 private:
  Launch launch_;
  Launcher copy_;
  Launcher scatter_;
};

class Scatter final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }

  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& /*problem*/) const override {
    return {{{"unroll", 1}}, {{"unroll", 4}}};
  }

  // Every warp looks through half its set's indices, as a mean.
  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const Launch launch(problem, config);
    const double moving =
        2 * (distinct_bytes(launch.problem.y) + distinct_bytes(*launch.problem.updates)) / target.bandwidth * 1e6;
    const double waves = std::ceil(real(launch.warps()) / (64.0 * target.units));
    return {.us = 2.6 + moving + waves * (0.6 + 0.1 * launch.spec.unroll + real(launch.params.updates_in_set) / 1000)};
  }

 private:
  std::string spec(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    return "ScatterSpec" + initialiser(Launch(problem, config).spec);
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    return std::make_unique<ScatterKernel>(target, Launch(problem, config), module);
  }
};

}  // namespace
}  // namespace scatter

std::unique_ptr<plugin::Family> make_scatter(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{.name = "scatter",
                                        .summary = "a warp for each piece of an update; any strides and types",
                                        .operations = "scatter",
                                        .priority = 10,
                                        .understands = "checked"};
  return std::make_unique<scatter::Scatter>(runtime, description);
}

}  // namespace strop::gpu
