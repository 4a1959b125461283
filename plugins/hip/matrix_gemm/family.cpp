#include "hip/matrix_gemm/spec.hpp"

#include "gpu/shared/contraction.hpp"
#include "hip/matrix/cost.hpp"

namespace strop::hip {

using namespace gpu;

namespace matrix_gemm {
namespace {

struct Shape {
  int tile_m, tile_n, waves_m, waves_n;
  bool tuned_only;
};

constexpr auto shapes = std::to_array<Shape>({
    {128, 128, 2, 2, false},
    {128, 128, 4, 2, false},
    {128, 64, 2, 2, false},
    {64, 64, 2, 2, false},
    {128, 32, 4, 1, false},
    {16, 128, 1, 4, false},
    {32, 32, 2, 2, false},
    {256, 128, 4, 2, true},
    {256, 256, 4, 2, true},
    {256, 64, 4, 1, true},
    {64, 128, 2, 2, true},
    {32, 128, 1, 4, true},
});

MatrixGemmSpec spec_of(const Target& target, const Contraction& problem, const Config& config) {
  const Tiling tiling = Tiling::from(config);
  return {.problem = contraction_spec(problem, tiling),
          .tile_m = tiling.m,
          .tile_n = tiling.n,
          .tile_k = tiling.k,
          .waves_m = integer(config, "waves_m"),
          .waves_n = integer(config, "waves_n"),
          .lanes = vendor::capabilities(target).lanes,
          .chiplets = architecture_of(target).chiplets,
          .a = walk_of_a(problem, 8),
          .b = walk_of_b(problem, 8),
          .out_vector = output_width(problem, 4),
          .split = tiling.splits > 1};
}

/// A lane's sums and factors, what is in flight with its addresses, and about what else it needs.
int registers_of(const MatrixGemmSpec& spec) {
  const int factors = (spec.tile_m / spec.waves_m + spec.tile_n / spec.waves_n) / 2;
  const int places =
      (spec.a_plan().loads() * (spec.problem.windows + 2) + spec.b_plan().loads() * 2) * (spec.problem.wide ? 2 : 1);
  return spec.tile_m * spec.tile_n / spec.threads() + factors + spec.a_plan().registers() + spec.b_plan().registers() +
         places + 32;
}

class MatrixGemm final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& raw) const override {
    const Contraction problem = deepest_phase(raw);
    if (std::string reason = refusal_of_types(problem.a, problem.b, false); !reason.empty()) return reason;
    if (problem.flops() == 0) return "needs a problem that is not empty";
    if (!problem.windows.empty() && (walk_of_a(problem, 2).vector < 2 || walk_of_b(problem, 2).vector < 2))
      return "needs a convolution's channels contiguous in aligned pairs";
    return {};
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& raw) const override {
    const Contraction problem = deepest_phase(raw);
    std::vector<Config> configs;
    for (const auto& [m, n, waves_m, waves_n, tuned_only] : shapes) {
      for (const int k : {32, 64}) {
        for (const int split : useful_splits(target, problem, m, n, k)) {
          Config config{{"tile_m", m},        {"tile_n", n},        {"tile_k", k},
                        {"waves_m", waves_m}, {"waves_n", waves_n}, {"split", split}};
          const MatrixGemmSpec spec = spec_of(target, problem, config);
          const bool launches =
              Tiling::from(config).blocks(problem) <= vendor::capabilities(target).most_threads / spec.threads();
          if (launches && registers_of(spec) <= 256 && spec.shared_bytes() <= target.shared_bytes &&
              std::max(spec.a_plan().loads(), spec.b_plan().loads()) <= 32)
            configs.push_back(std::move(config));
        }
      }
    }
    return configs;
  }

  // A block's loads are one step ahead, so only other blocks can hide the rest of their latency.
  Estimate estimate(const Target& target, const plugin::Problem& raw, const Config& config) const override {
    const auto remembered = remembered_phase(raw);
    const Contraction& problem = *remembered;
    const Tiling tiling = Tiling::from(config);
    const MatrixGemmSpec spec = spec_of(target, problem, config);
    const MatrixStep step{.type = problem.a.dtype,
                          .flops = 2.0 * tiling.m * tiling.n * tiling.k,
                          .factors = real(tiling.m * spec.waves_n + tiling.n * spec.waves_m) / 16 * tiling.k /
                                     depth_of(architecture_of(target).generation),
                          .staged = {spec.a_plan(), spec.b_plan()}};
    const double blocks = real(ceil_div(tiling.blocks(problem), target.units));
    const double rounds =
        std::ceil(blocks / resident_blocks(target, spec.threads(), registers_of(spec), spec.shared_bytes()));
    const double cycles = smooth_max(blocks * step.cycles(target), rounds * MatrixStep::memory_latency_cycles) *
                              real(tiling.steps(problem) + 1) +
                          blocks * tiling.m * tiling.n * 0.4 / spec.out_vector;
    const auto is_common = [&](const Shape& shape) {
      return !shape.tuned_only && shape.tile_m == spec.tile_m && shape.tile_n == spec.tile_n;
    };
    const double phases = real(problem.phases);
    return {.us = 2 * phases +
                  smooth_max(1e6 * phases * cycles / target.clock_hz, 1e6 * tensor_bytes(problem) / target.bandwidth) +
                  split_us(target, problem, tiling),
            .workspace_bytes = tiling.workspace_bytes(problem),
            .tuned_only = std::ranges::none_of(shapes, is_common),
            .specialisable = problem.phases == 1};
  }

 private:
  std::string spec(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    return "MatrixGemmSpec" + initialiser(spec_of(target, deepest_phase(problem), config));
  }

  Words sizes(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    return contraction_sizes(problem, config);
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& raw, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const MatrixGemmSpec spec = spec_of(target, deepest_phase(raw), config);
    return std::make_unique<ContractionKernel>(
        target, raw, Tiling::from(config),
        ContractionKernel::Shape{"matrix_gemm", spec.threads(), spec.shared_bytes(), spec.out_vector}, module);
  }
};

}  // namespace
}  // namespace matrix_gemm

std::unique_ptr<plugin::Family> make_matrix_gemm(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{
      .name = "matrix_gemm",
      .summary = "MFMA or WMMA: GEMM in every layout, and convolution as implicit GEMM",
      .platform = "hip",
      .operations = every_contraction,
      .priority = 30,
      .understands = "program,gated"};
  return std::make_unique<matrix_gemm::MatrixGemm>(runtime, description);
}

}  // namespace strop::hip
