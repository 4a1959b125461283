#include "gpu/gather/spec.hpp"

#include "gpu/shared/nest.hpp"

namespace strop::gpu {
namespace gather {
namespace {

/// A problem, with all of its launch that does not depend on the config.
struct Launch {
  GatherSpec spec{};
  GatherParams params{};
  std::array<std::optional<Operand>, GatherParams::count> tensors;
  std::optional<plugin::Pad> pad;

  Launch(const plugin::Problem& problem, const Config& config)
      : tensors{problem.find("y"), problem.find("x"), problem.find("indices")} {
    spec = {GatherKind::range,
            DType::i64,
            plugin::Border::constant,
            size_of(tensors[0]->dtype),
            1,
            integer(config, "unroll"),
            problem.integer("checked", 0) != 0};
    if (problem.operation() == "gather") describe(plugin::Indexed(problem));
    if (problem.operation() == "pad") describe(pad.emplace(problem));
    if (problem.operation() == "range") describe(plugin::Range(problem));
  }

  void describe(const plugin::Range& problem) {
    params.nest = nest_of<3>({&problem.y}, 0, 1);
    params.before[0] = problem.start;
    params.step = problem.step;
  }

  void describe(const plugin::Indexed& problem) {
    const auto& [x, indices, updates, y] = problem;
    const std::size_t last = problem.axis() - 1;
    spec.kind = GatherKind::gather;
    spec.indices = indices.dtype;
    if (indices.strides[last] == 0)
      spec.vector = vector_along(y, last, vector_along(x, last, full_alignment / spec.size));
    params.nest = nest_of<3>({&y, &x, &indices}, 0, problem.axis(), spec.vector);
    params.sizes[0] = problem.size();
    params.step = x.strides.back();
  }

  void describe(const plugin::Pad& problem) {
    const auto& [x, y, before, border, value] = problem;
    const std::size_t last = y.shape.size() - 1;
    spec.kind = GatherKind::pad;
    spec.border = border;
    if (border == plugin::Border::constant || border == plugin::Border::wrap ||
        (before[last] == 0 && x.shape[last] == y.shape[last]))
      spec.vector =
          vector_along(y, last, vector_along(x, last, vector_width(x, full_alignment / spec.size, {before[last]})));
    params.nest = nest_of<3>({&y, &x}, 0, y.shape.size(), spec.vector);
    std::ranges::reverse_copy(x.shape, params.sizes);
    std::ranges::reverse_copy(before, params.before);
    params.sizes[0] /= spec.vector, params.before[0] /= spec.vector;
  }
};

class GatherKernel final : public plugin::Kernel {
 public:
  GatherKernel(const Target& target, Launch launch, std::shared_ptr<const Module> module)
      : problem_(std::move(launch)),
        launch_(std::move(module), target, "gather",
                {blocks_for(problem_.params.nest.total, i64{GatherSpec::threads} * problem_.spec.unroll),
                 GatherSpec::threads}) {}

  void run(const Arguments& arguments) const override {
    GatherParams params = problem_.params;
    std::ranges::transform(problem_.tensors, params.tensors, [&](const std::optional<Operand>& each) {
      return each ? each->address(arguments) : nullptr;
    });
    if (problem_.pad) params.fill = problem_.pad->fill(arguments);
    launch_(params, arguments.stream);
  }

 private:
  Launch problem_;
  Launcher launch_;
};

class Gather final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }

  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& /*problem*/) const override {
    return {{{"unroll", 1}}, {{"unroll", 2}}, {{"unroll", 4}}};
  }

  // Each wave of threads waits for an index and then for its element.
  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const Launch launch(problem, config);
    const double units = real(launch.params.nest.total);
    const double moving = 2 * units * launch.spec.size * launch.spec.vector / target.bandwidth * 1e6;
    const double waves = std::ceil(units / launch.spec.unroll / (2048.0 * target.units));
    return {.us = 1.3 + smooth_max(moving, waves * (0.7 + 0.3 * launch.spec.unroll))};
  }

 private:
  std::string spec(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    return "GatherSpec" + initialiser(Launch(problem, config).spec);
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    return std::make_unique<GatherKernel>(target, Launch(problem, config), std::move(module));
  }
};

}  // namespace
}  // namespace gather

std::unique_ptr<plugin::Family> make_gather(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{
      .name = "gather",
      .summary = "each thread fetches some vectors of the output; any strides and types",
      .operations = "gather,pad,range",
      .priority = 10,
      .understands = "checked"};
  return std::make_unique<gather::Gather>(runtime, description);
}

}  // namespace strop::gpu
