#include "gpu/general/spec.hpp"

#include "gpu/shared/contraction.hpp"

namespace strop::gpu {
namespace general {
namespace {

struct Shape {
  int tile_m, tile_n, tile_k, thread_m, thread_n;
  bool tuned_only;
};

constexpr auto shapes = std::to_array<Shape>({
    {128, 128, 8, 8, 8, false},
    {64, 64, 16, 8, 4, false},
    {128, 16, 16, 4, 4, false},
    {16, 128, 16, 4, 4, false},
    {128, 128, 16, 8, 8, true},
    {128, 128, 8, 8, 16, true},
    {128, 256, 8, 8, 16, true},
    {256, 128, 8, 16, 8, true},
    {128, 64, 8, 8, 8, true},
    {64, 128, 8, 8, 8, true},
    {64, 128, 16, 8, 8, true},
    {32, 32, 16, 4, 4, true},
});

GeneralSpec spec_of(const Contraction& problem, const Config& config) {
  const Tiling tiling = Tiling::from(config);
  GeneralSpec spec{contraction_spec(problem, tiling),
                   tiling.m,
                   tiling.n,
                   tiling.k,
                   integer(config, "thread_m"),
                   integer(config, "thread_n"),
                   {},
                   {},
                   output_width(problem, 4) == 4 ? 4
                   : problem.epilogue.gated      ? 2
                                                 : 1,
                   tiling.splits > 1};
  spec.a = walk_of_a(problem, std::min(4, tiling.m * tiling.k / spec.threads()));
  spec.b = walk_of_b(problem, std::min(4, tiling.n * tiling.k / spec.threads()));
  return spec;
}

class General final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }

  std::vector<Config> space(const Target& target, const plugin::Problem& raw) const override {
    const Contraction problem = deepest_phase(raw);
    std::vector<Config> configs;
    for (const auto& [m, n, k, thread_m, thread_n, tuned_only] : shapes) {
      for (const int split : useful_splits(target, problem, m, n, k)) {
        configs.push_back({{"tile_m", m},
                           {"tile_n", n},
                           {"tile_k", k},
                           {"thread_m", thread_m},
                           {"thread_n", thread_n},
                           {"split", split}});
      }
    }
    return configs;
  }

  // A multiprocessor issues four warps' instructions a cycle, once it has enough warps to cover their latency.
  Estimate estimate(const Target& target, const plugin::Problem& raw, const Config& config) const override {
    const auto remembered = remembered_phase(raw);
    const Contraction& problem = *remembered;
    const Tiling tiling = Tiling::from(config);
    const GeneralSpec spec = spec_of(problem, config);
    const double loads = (real(tiling.m) / spec.a.vector + real(tiling.n) / spec.b.vector) * tiling.k / spec.threads();
    const double products = tiling.k * (spec.thread_m * spec.thread_n + 0.6 * (spec.thread_m + spec.thread_n));
    const double step = products * 1.1 + loads * (14 + 8 * spec.problem.windows);
    // Where neighbouring columns lie apart, each store of a warp goes to many sectors.
    const double store = problem.n() > 1 && problem.columns.out != 1 ? 48 : 12;
    const double finish = spec.thread_m * spec.thread_n * (3 + store / spec.out_vector);
    const double blocks = real(ceil_div(tiling.blocks(problem), target.units));
    const double rounds = std::ceil(blocks / spec.resident_blocks());
    const double issue = blocks * spec.threads() / 128 * (256 * target.units * target.clock_hz / target.flops_f32);
    const double cycles = std::max(issue * step, rounds * std::max(step * 1.25, 700.0)) * real(tiling.steps(problem)) +
                          issue * finish + rounds * 1500;
    const auto* shape = std::ranges::find_if(shapes, [&](const Shape& each) {
      return each.tile_m == spec.tile_m && each.tile_n == spec.tile_n && each.tile_k == spec.tile_k &&
             each.thread_n == spec.thread_n;
    });
    return {.us = real(problem.phases) * (1.5 + cycles / target.clock_hz * 1e6) + split_us(target, problem, tiling),
            .workspace_bytes = tiling.workspace_bytes(problem),
            .tuned_only = shape->tuned_only,
            .specialisable = problem.phases == 1,
            .yields = yields_to_vendor(target, problem)};
  }

 private:
  std::string spec(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    return "GeneralSpec" + initialiser(spec_of(deepest_phase(problem), config));
  }

  Words sizes(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    return contraction_sizes(problem, config);
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& raw, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const GeneralSpec spec = spec_of(deepest_phase(raw), config);
    return std::make_unique<ContractionKernel>(
        target, raw, Tiling::from(config),
        ContractionKernel::Shape{"general", spec.threads(), spec.shared_bytes(), spec.out_vector}, module);
  }
};

}  // namespace
}  // namespace general

std::unique_ptr<plugin::Family> make_general(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{
      .name = "general",
      .summary = "tiled, in true f32 on the ordinary cores; any shape, strides and types",
      .operations = every_contraction,
      .priority = 10,
      .understands = "program,gated"};
  return std::make_unique<general::General>(runtime, description);
}

}  // namespace strop::gpu
