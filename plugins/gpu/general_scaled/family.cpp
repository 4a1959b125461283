#include "gpu/general_scaled/spec.hpp"

#include "gpu/shared/scaled.hpp"

namespace strop::gpu {
namespace general_scaled {
namespace {

GeneralScaledSpec spec_of(const plugin::ScaledGemm& gemm, const Config& config) {
  const auto by_depth = [](const plugin::Factor& of) { return std::abs(of.values.strides.end()[-2]) != 1; };
  return {form_of(gemm),
          integer(config, "tile_m") / GeneralScaledSpec::side,
          integer(config, "tile_n") / GeneralScaledSpec::side,
          by_depth(gemm.a),
          by_depth(gemm.b),
          gemm.is_integer() && !gemm.fits_i32()};
}

class GeneralScaled final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }

  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& /*problem*/) const override {
    return {{{"tile_m", 64}, {"tile_n", 64}}, {{"tile_m", 16}, {"tile_n", 32}}};
  }

  // In cycles: a multiprocessor must issue its blocks' instructions, and each block must wait for its steps in turn.
  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const plugin::ScaledGemm gemm(problem);
    const GeneralScaledSpec spec = spec_of(gemm, config);
    const double blocks =
        std::ceil(expected_row_tiles(gemm, spec.tile_m()) * real(ceil_div(gemm.n(), spec.tile_n())) / target.units);
    const double step = GeneralScaledSpec::tile_k * 3.0 * (spec.rows * spec.columns + 3 * (spec.rows + spec.columns));
    const double cycles = real(ceil_div(gemm.k(), GeneralScaledSpec::tile_k)) * smooth_max(blocks * step, 1500.0);
    return {.us = 3 + smooth_max(1e6 * cycles / target.clock_hz, 2e6 * tensor_bytes(gemm) / target.bandwidth)};
  }

 private:
  std::string spec(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    return "GeneralScaledSpec" + initialiser(spec_of(plugin::ScaledGemm(problem), config));
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const plugin::ScaledGemm gemm(problem);
    const GeneralScaledSpec spec = spec_of(gemm, config);
    const ScaledKernel::Shape shape{"general_scaled", spec.tile_m(), spec.tile_n(), spec.threads(),
                                    spec.shared_bytes()};
    return std::make_unique<ScaledKernel>(target, gemm, shape, std::move(module));
  }
};

}  // namespace
}  // namespace general_scaled

std::unique_ptr<plugin::Family> make_general_scaled(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{
      .name = "general_scaled",
      .summary = "scaled and grouped GEMM on the ordinary cores; any strides, types and blocks",
      .operations = scaled_operations,
      .priority = 10,
      .understands = "program,gated"};
  return std::make_unique<general_scaled::GeneralScaled>(runtime, description);
}

}  // namespace strop::gpu
