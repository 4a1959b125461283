#include "gpu/skinny/spec.hpp"

#include <bit>

#include "gpu/shared/contraction.hpp"

namespace strop::gpu {
namespace skinny {
namespace {

constexpr int most_short_lines = 16;

/// A config applied to a problem.
struct Launch {
  SkinnySpec spec{};
  Tiling tiling{};

  Launch(const Contraction& problem, const Config& config) {
    spec.long_a = problem.m() > problem.n();
    const auto walk_of = [&problem](bool of_a, int most) { return (of_a ? walk_of_a : walk_of_b)(problem, most); };
    spec.few = static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::min(problem.m(), problem.n()))));
    // Wider vectors across the lines would take too many registers for their sums.
    const int most = std::min(16 / size_of((spec.long_a ? problem.a : problem.b).dtype), 64 / spec.few);
    spec.long_walk = walk_of(spec.long_a, most);
    const int loads = integer(config, "loads");
    spec.lines = spec.long_walk.along_depth ? loads : spec.long_walk.vector;
    spec.depth = spec.long_walk.along_depth ? spec.long_walk.vector : loads;
    spec.lanes_n = spec.long_walk.along_depth ? 1 : std::min(8 * most / spec.lines, warp_size);
    const Walk walk = walk_of(!spec.long_a, spec.depth);
    spec.short_walk = {true, walk.along_depth ? walk.vector : 1};
    spec.warps_n = integer(config, "warps_n");
    spec.warps_k = integer(config, "warps_k");
    tiling = {spec.tile_m(), spec.tile_n(), spec.tile_k(), integer(config, "split")};
    spec.problem = contraction_spec(problem, tiling);
    spec.split = tiling.splits > 1;
  }
};

class Skinny final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& raw) const override {
    const Contraction problem = contraction_of(raw);
    if (problem.flops() == 0) return "needs a problem that is not empty";
    if (std::min(problem.m(), problem.n()) <= most_short_lines) return {};
    return fmt::format("needs m or n of at most {}, got {} and {}", most_short_lines, problem.m(), problem.n());
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& raw) const override {
    const Contraction problem = contraction_of(raw);
    std::vector<Config> configs;
    for (const int loads : {4, 2, 8}) {
      for (const auto& [warps_n, warps_k] :
           {std::pair{1, 4}, {4, 1}, {1, 1}, {1, 2}, {1, 8}, {1, 16}, {4, 2}, {8, 1}}) {
        Config config{{"loads", loads}, {"warps_n", warps_n}, {"warps_k", warps_k}, {"split", 1}};
        const auto [spec, tiling] = Launch(problem, config);
        if (spec.registers() > 200 || spec.resident_blocks() == 0 || (warps_k > 1 && tiling.k / 2 >= problem.k()))
          continue;
        for (const int split : useful_splits(target, problem, tiling.m, tiling.n, tiling.k)) {
          config.set("split", split);
          configs.push_back(config);
        }
      }
    }
    return configs;
  }

  // In cycles: a multiprocessor must issue its warps' instructions and pass their loads through L1, and each thread
  // must wait for its patches one after the other.
  Estimate estimate(const Target& target, const plugin::Problem& raw, const Config& config) const override {
    const Contraction problem = contraction_of(raw);
    const auto [spec, tiling] = Launch(problem, config);
    const double steps = real(tiling.steps(problem));
    const double patch = spec.lines * spec.depth;
    const double long_loads = patch / spec.long_walk.vector;
    const double short_loads = real(spec.few * spec.depth) / spec.short_walk.vector;
    const double step = 35 + patch * (spec.few + 1) + 5 * (long_loads + short_loads);
    const double finish = 100 + 2.5 * spec.few * spec.lines * std::log2(2 * warp_size / spec.lanes_n);
    const double blocks = real(ceil_div(tiling.blocks(problem), target.units));
    const double warps = blocks * spec.warps_n * spec.warps_k;
    const double issue =
        warps * (steps * step + finish) / 2.1 * (256 * target.units * target.clock_hz / target.flops_f32);
    const double lines = warps * steps * (4 * long_loads + short_loads * std::max(4 / spec.lanes_n, 1)) / 1.5;
    const double chain = std::ceil(blocks / spec.resident_blocks()) * (steps * (700 + 3.2 * step) + 0.4 * finish);
    const double memory_us = 1e6 * tensor_bytes(problem) / target.bandwidth;
    return {.us = 1.2 + smooth_max(1e6 * smooth_max(issue, lines, chain) / target.clock_hz, memory_us) +
                  split_us(target, problem, tiling),
            .workspace_bytes = tiling.workspace_bytes(problem),
            .tuned_only = integer(config, "loads") != 4 || spec.threads() < 4 * warp_size};
  }

 private:
  std::string spec(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    return "SkinnySpec" + initialiser(Launch(contraction_of(problem), config).spec);
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const auto [spec, tiling] = Launch(contraction_of(problem), config);
    return std::make_unique<ContractionKernel>(
        target, problem, tiling,
        ContractionKernel::Shape{"skinny", spec.threads(), spec.shared_bytes(), spec.out_vector()}, module);
  }
};

}  // namespace
}  // namespace skinny

std::unique_ptr<plugin::Family> make_skinny(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{
      .name = "skinny",
      .summary = "GEMM with few rows or columns, in true f32 on the ordinary cores; any strides and types",
      .operations = "gemm",
      .priority = 30,
      .understands = "program,gated"};
  return std::make_unique<skinny::Skinny>(runtime, description);
}

}  // namespace strop::gpu
