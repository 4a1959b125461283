#include "gpu/mma_gemm/spec.hpp"

#include <cmath>

#include "gpu/shared/contraction.hpp"

namespace strop::gpu {
namespace mma_gemm {
namespace {

struct Shape {
  int tile_m, tile_n, warps_m, warps_n;
  bool tuned_only;
};

constexpr auto shapes = std::to_array<Shape>({
    {128, 128, 2, 2, false},
    {128, 64, 2, 2, false},
    {64, 64, 2, 2, false},
    {128, 32, 4, 1, false},
    {32, 128, 1, 4, false},
    {128, 128, 2, 4, true},
    {256, 128, 4, 2, true},
    {256, 64, 4, 1, true},
    {64, 128, 2, 2, true},
    {64, 32, 4, 1, true},
});

MmaSpec spec_of(const Contraction& problem, const Config& config) {
  const Tiling tiling = Tiling::from(config);
  const int widest = 16 / size_of(problem.a.dtype);
  const Walk b = walk_of_b(problem, widest);
  const int width = output_width(problem, 8);
  return {.problem = contraction_spec(problem, tiling),
          .tile_m = tiling.m,
          .tile_n = tiling.n,
          .tile_k = tiling.k,
          .warps_m = integer(config, "warps_m"),
          .warps_n = integer(config, "warps_n"),
          .stages = integer(config, "stages"),
          .a = walk_of_a(problem, widest),
          .b = b,
          .out_vector = width == 8 && b.along_depth ? 8 : std::min(width, 2),
          .split = tiling.splits > 1,
          .scaled = problem.a_scale.has_value()};
}

bool can_scale(const Contraction& problem) {
  const Operand& scale = *problem.a_scale;
  return problem.windows.empty() && problem.batch.empty() && size_of(scale.dtype) == 2 && problem.m() < 1 << 30 &&
         scale.strides[1] == 1 && vector_width(scale, 2, {scale.shape[1], scale.strides[0]}) == 2 &&
         std::abs(real(scale.strides[0]) * real(scale.shape[0])) < 0x1p30;
}

/// Untuned calls keep to these bytes of depth and stages, so that few binaries serve all sizes.
constexpr std::pair common_ring{64, 4};

bool is_common(const MmaSpec& spec) {
  return std::pair<int, int>(spec.tile_k * size_of(spec.problem.a), spec.stages) == common_ring &&
         std::ranges::any_of(shapes, [&](const Shape& shape) {
           return !shape.tuned_only && shape.tile_m == spec.tile_m && shape.tile_n == spec.tile_n &&
                  shape.warps_n == spec.warps_n;
         });
}

std::vector<Config> configs_of(const Target& target, const Contraction& problem, bool only_common) {
  std::vector<Config> configs;
  for (const auto& [m, n, warps_m, warps_n, tuned_only] : shapes) {
    for (const auto& [depth_bytes, stages] : {common_ring, {64, 2}, {128, 3}, {128, 2}, {128, 6}}) {
      if (only_common && (tuned_only || std::pair(depth_bytes, stages) != common_ring)) continue;
      const int k = depth_bytes / size_of(problem.a.dtype);
      for (const int split : useful_splits(target, problem, m, n, k)) {
        Config config{{"tile_m", m},        {"tile_n", n},      {"tile_k", k},   {"warps_m", warps_m},
                      {"warps_n", warps_n}, {"stages", stages}, {"split", split}};
        const MmaSpec spec = spec_of(problem, config);
        // Each load keeps its place in registers.
        const int loads = (m / spec.a.vector + n / spec.b.vector) * k / spec.threads();
        const bool fits = spec.sums_per_thread() * (spec.scaled ? 2 : 1) +
                              loads * (spec.problem.windows + 1) * (spec.problem.wide ? 2 : 1) <=
                          180;
        if (fits && spec.shared_bytes() <= target.shared_bytes) configs.push_back(std::move(config));
      }
    }
  }
  return configs;
}

class MmaGemm final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& target, const plugin::Problem& raw) const override {
    const Contraction problem = deepest_phase(raw);
    if (std::string reason = refusal_of_mma(target, problem.a, problem.b, problem.tf32); !reason.empty()) return reason;
    if (problem.flops() == 0) return "needs a problem that is not empty";
    if (walk_of_a(problem, 2).vector < 2 || walk_of_b(problem, 2).vector < 2) {
      return "needs both inputs contiguous in aligned pairs, along the channels for a convolution";
    }
    if (problem.a_scale && !can_scale(problem))
      return "needs a 1 x 1 filter and one group in 16 bits for an x_scale, and that in aligned pairs";
    if (problem.batches() * ceil_div(problem.m(), 32) * ceil_div(problem.n(), 32) >
        blocks_for(std::int64_t{1} << 40U)) {
      return "needs fewer tiles than a grid has blocks";
    }
    return {};
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& problem) const override {
    return configs_of(target, deepest_phase(problem), false);
  }

  std::vector<Config> untuned_space(const Target& target, const plugin::Problem& problem) const override {
    return configs_of(target, deepest_phase(problem), true);
  }

  Estimate estimate(const Target& target, const plugin::Problem& raw, const Config& config) const override {
    const auto remembered = remembered_phase(raw);
    const Contraction& problem = *remembered;
    const Tiling tiling = Tiling::from(config);
    const MmaSpec spec = spec_of(problem, config);
    const double blocks = real(ceil_div(tiling.blocks(problem), target.units));
    const double together =
        std::min<double>(spec.resident_blocks(), std::floor(real(target.shared_bytes) / spec.shared_bytes()));
    const double rounds = std::ceil(blocks / together);
    const double steps = real(tiling.steps(problem));
    const double rate = (problem.tf32 ? target.flops_tf32 : target.flops_16bit) / target.units / target.clock_hz *
                        vendor::capabilities(target).mma_rate;
    const double tensor = 2.0 * tiling.m * tiling.n * tiling.k / rate;
    const double copies = (real(tiling.m) / spec.a.vector + real(tiling.n) / spec.b.vector) * tiling.k / 2.2;
    const double scaling = spec.scaled ? real(tiling.m) * tiling.k * spec.warps_n / 20 : 0;
    const double step = std::max(tensor, copies) + 0.3 * std::min(tensor, copies) + scaling;
    const double finish = real(tiling.m) * tiling.n * (spec.out_vector == 8 ? 0.1 : 0.3);
    const double cycles =
        std::max(blocks * step, rounds * 1200 / (spec.stages - 1)) * steps + blocks * finish + rounds * 1200;
    const double memory_us = 1e6 * tensor_bytes(problem) / target.bandwidth;
    const double phases = real(problem.phases);
    return {.us = 2 * phases + smooth_max(1.2 * phases * cycles / target.clock_hz * 1e6, memory_us) +
                  split_us(target, problem, tiling),
            .workspace_bytes = tiling.workspace_bytes(problem),
            .tuned_only = !is_common(spec),
            .specialisable = problem.phases == 1,
            .yields = yields_to_vendor(target, problem)};
  }

 private:
  std::string spec(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    return "MmaSpec" + initialiser(spec_of(deepest_phase(problem), config));
  }

  Words sizes(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    return contraction_sizes(problem, config);
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& raw, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const MmaSpec spec = spec_of(deepest_phase(raw), config);
    return std::make_unique<ContractionKernel>(
        target, raw, Tiling::from(config),
        ContractionKernel::Shape{"mma_gemm", spec.threads(), spec.shared_bytes(), spec.out_vector}, module);
  }
};

}  // namespace
}  // namespace mma_gemm

std::unique_ptr<plugin::Family> make_mma_gemm(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{
      .name = "mma_gemm",
      .summary = "mma.sync and cp.async, from sm_80 on: GEMM in every layout, and convolution as implicit GEMM",
      .operations = every_contraction,
      .priority = 30,
      .understands = "program,gated,x_scale"};
  return std::make_unique<mma_gemm::MmaGemm>(runtime, description);
}

}  // namespace strop::gpu
