#include "gpu/mma_scaled/spec.hpp"

#include <numeric>

#include "gpu/shared/nest.hpp"
#include "gpu/shared/scaled.hpp"

namespace strop::gpu {
namespace mma_scaled {

/// In cycles unless their names say otherwise.
struct Costs {
  double shared_issue, own_issue;  ///< An instruction's, for the multiprocessor and for its own warp.
  double intake_bytes, memory_latency, output, launch_us, memory_factor;
};

STROP_FITTED(Costs, mma_scaled_costs){.shared_issue = 1.72,
                                      .own_issue = 3.47,
                                      .intake_bytes = 24.3,
                                      .memory_latency = 1630,
                                      .output = 0.603,
                                      .launch_us = 4.39,
                                      .memory_factor = 0.954};

namespace {

bool is_across(const plugin::Factor& b) { return b.bits() == 16 && !has_vectors(b.values) && has_vectors(b.values, 1); }

bool can_decode(const plugin::Factor& a, const plugin::Factor& b) {
  if (a.is_integer()) return b.is_integer() && !b.packed;
  if (a.bits() == 32) return b.is_integer();
  return b.bits() <= 8 || (a.bits() == 16 && a.values.dtype == b.values.dtype);
}

MmaScaledSpec spec_of(const Target& target, const plugin::ScaledGemm& gemm, const Config& config) {
  MmaScaledSpec spec{.form = form_of(gemm),
                     .b_across = is_across(gemm.b),
                     .warp_rows = integer(config, "warp_rows"),
                     .warps_m = integer(config, "warps_m"),
                     .warps_n = integer(config, "warps_n"),
                     .warps_k = integer(config, "warps_k"),
                     .slabs = integer(config, "slabs"),
                     .block_slabs = integer(config, "slabs"),
                     .stages = 4};
  for (const plugin::Factor* each : {&gemm.a, &gemm.b}) {
    if (each->has_depth_blocks())
      spec.block_slabs = narrow(std::gcd(spec.block_slabs, each->depth_block / MmaScaledSpec::slab));
  }
  while (spec.stages > 2 && spec.shared_bytes() > shared_bytes_each(target, spec.stages == 4 ? 2 : 1)) --spec.stages;
  return spec;
}

/// For its sums, and for the scales of two steps.
int registers_of(const MmaScaledSpec& spec) {
  const bool deep = spec.form.a.deep || spec.form.b.deep;
  const int scales = (spec.form.a.deep ? spec.warp_rows / 4 : 0) + (spec.form.b.deep ? 8 : 0);
  return spec.warp_rows * (spec.parts() + (deep || spec.parts() > 1 ? 1 : 0)) +
         (2 * spec.slabs / spec.block_slabs + 1) * scales;
}

class MmaScaled final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& target, const plugin::Problem& problem) const override {
    const plugin::ScaledGemm gemm(problem);
    const auto& [a, b] = std::tie(gemm.a, gemm.b);
    if (vendor::capabilities(target).mma_rate == 0)
      return "needs the tensor cores of a newer GPU than " + target.architecture;
    if (!can_decode(a, b))
      return "needs b in 8 bits, packed, or in the 16 bits of a; with a in f32 or integers, b in integers";
    if (gemm.k() == 0 || std::max({gemm.k(), gemm.n(), a.lines()}) > 1 << 28) return "needs sizes from 1 to 2^28";
    if (!has_vectors(a.values) || (!has_vectors(b.values) && !is_across(b)) || (b.packed && gemm.k() % 2 != 0))
      return "needs the depth of a and of b in aligned runs of 16 bytes, or so the columns of a b in 16 bits";
    for (const plugin::Factor* each : {&a, &b}) {
      if (each->has_depth_blocks() && each->depth_block % MmaScaledSpec::slab != 0)
        return fmt::format("needs scales for multiples of 32 values, got {}", each->depth_block);
    }
    if (a.is_integer() && !gemm.is_integer() && (a.zero || b.zero))
      return "takes integers with zero points or with scales along the depth, but not both";
    return gemm.is_integer() && !gemm.fits_i32() ? "needs sums that fit 32 bits" : "";
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& problem) const override {
    const plugin::ScaledGemm gemm(problem);
    std::vector<Config> configs;
    for (const int rows : {8, 16, 32, 64}) {
      for (const auto& [m, n, k] : {std::array{1, 1, 8}, {1, 1, 4}, {1, 2, 2}, {1, 4, 1}, {2, 4, 1}}) {
        for (const int slabs : {4, 2}) {
          const Config config{{"warp_rows", rows}, {"warps_m", m}, {"warps_n", n}, {"warps_k", k}, {"slabs", slabs}};
          const MmaScaledSpec spec = spec_of(target, gemm, config);
          const bool idle =
              spec.tile_m() >= 2 * std::max<std::int64_t>(gemm.m(), 8) || (m > 1 && rows < 32) || (k > 4 && rows > 16);
          if (!idle && registers_of(spec) <= 160 && spec.shared_bytes() <= target.shared_bytes)
            configs.push_back(config);
        }
      }
    }
    return configs;
  }

  // In cycles: a multiprocessor must issue its blocks' instructions, multiply and take in their bytes, and each block
  // must wait for its steps in turn.
  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const plugin::ScaledGemm gemm(problem);
    const MmaScaledSpec spec = spec_of(target, gemm, config);
    const ScaledForm& form = spec.form;
    const Costs& costs = mma_scaled_costs;
    const double blocks =
        std::ceil(expected_row_tiles(gemm, spec.tile_m()) * real(ceil_div(gemm.n(), spec.tile_n())) / target.units);
    const double products = spec.warp_rows / 8.0 * spec.parts() * (spec.multiplies_bytes() ? 2 : 4);
    const double of_b = form.b.packed ? 48 : form.b.bits() == 8 ? 64 : 0;
    const double decoding = spec.multiplies_bytes() ? 0 : of_b + products * (form.a.bits() != 16 ? 3 : 1);
    const double adding =
        form.a.deep || form.b.deep || spec.parts() > 1 ? (60 + 3.0 * spec.warp_rows) / spec.block_slabs : 0;
    const double issue =
        spec.slabs * (10 + 1.5 * products + decoding + adding) + 4.0 * spec.stage_bytes() / 16 / spec.threads() + 40;
    const double tensor = 2.0 * spec.tile_m() * spec.tile_n() * spec.tile_k() * spec.parts() /
                          (spec.multiplies_bytes() ? 2 : 1) * target.units * target.clock_hz /
                          (target.flops_16bit * vendor::capabilities(target).mma_rate);
    const double busy =
        smooth_max(costs.shared_issue * issue * spec.threads() / 128, tensor, spec.stage_bytes() / costs.intake_bytes);
    const double together =
        std::clamp(shared_bytes_each(target, 1) / spec.shared_bytes(), 1, 256 * 256 / spec.threads() / 200);
    const double chain =
        std::ceil(blocks / together) * (costs.own_issue * issue + costs.memory_latency / (spec.stages - 1));
    const double finish = blocks * spec.tile_m() * spec.tile_n() * costs.output;
    const double cycles = real(ceil_div(gemm.k(), spec.tile_k())) * smooth_max(blocks * busy, chain) + finish;
    return {.us = costs.launch_us + smooth_max(1e6 * cycles / target.clock_hz,
                                               1e6 * costs.memory_factor * tensor_bytes(gemm) / target.bandwidth),
            .tuned_only = spec.warps_k == 2 ||
                          (spec.slabs == 2 && spec.warps_k <= 4 && spec.warp_rows <= 16 && spec.parts() == 1)};
  }

 private:
  std::string spec(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    return "MmaScaledSpec" + initialiser(spec_of(target, plugin::ScaledGemm(problem), config));
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const plugin::ScaledGemm gemm(problem);
    const MmaScaledSpec spec = spec_of(target, gemm, config);
    const ScaledKernel::Shape shape{"mma_scaled", spec.tile_m(), spec.tile_n(), spec.threads(), spec.shared_bytes()};
    return std::make_unique<ScaledKernel>(target, gemm, shape, std::move(module));
  }
};

}  // namespace
}  // namespace mma_scaled

std::unique_ptr<plugin::Family> make_mma_scaled(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{
      .name = "mma_scaled",
      .summary = "scaled and grouped GEMM with mma.sync, decoding 4 and 8 bits in registers",
      .operations = scaled_operations,
      .priority = 30,
      .understands = "program,gated"};
  return std::make_unique<mma_scaled::MmaScaled>(runtime, description);
}

}  // namespace strop::gpu
