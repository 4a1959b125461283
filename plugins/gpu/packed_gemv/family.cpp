#include "gpu/packed_gemv/spec.hpp"

#include <numeric>

#include "gpu/shared/nest.hpp"
#include "gpu/shared/scaled.hpp"

namespace strop::gpu {
namespace packed_gemv {

/// In cycles unless their names say otherwise.
struct Costs {
  double shared_issue, own_issue;  ///< An instruction's, for the multiprocessor and for its own warp.
  double intake_bytes, memory_latency, output, launch_us, memory_factor;
};

STROP_FITTED(Costs, packed_gemv_costs){.shared_issue = 1.4,
                                       .own_issue = 3,
                                       .intake_bytes = 35,
                                       .memory_latency = 1500,
                                       .output = 1,
                                       .launch_us = 2,
                                       .memory_factor = 1};

namespace {

constexpr int most_rows = 64;

PackedGemvSpec spec_of(const plugin::ScaledGemm& gemm, const Config& config) {
  const std::int64_t block = gemm.b.has_depth_blocks() ? gemm.b.depth_block : PackedGemvSpec::step;
  return {.form = form_of(gemm),
          .rows = integer(config, "rows"),
          .columns = integer(config, "columns"),
          .warps = integer(config, "warps"),
          .stages = integer(config, "stages"),
          .block_slabs = narrow(std::gcd(block, PackedGemvSpec::step) / PackedGemvSpec::slab),
          .ahead = integer(config, "ahead"), .blocks = integer(config, "spread") != 0 ? 1 : 2};
}

class PackedGemv final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& target, const plugin::Problem& problem) const override {
    const plugin::ScaledGemm gemm(problem);
    const auto& [a, b] = std::tie(gemm.a, gemm.b);
    if (vendor::capabilities(target).mma_rate == 0)
      return "needs the tensor cores of a newer GPU than " + target.architecture;
    if (!b.packed || a.bits() != 16 || a.has_depth_blocks())
      return "needs b packed, and a in 16 bits with no scales along the depth";
    if (gemm.m() > most_rows * (gemm.ends ? gemm.batches() : 1))
      return fmt::format("takes at most {} rows for each matrix of weights", most_rows);
    if (gemm.k() == 0 || std::max(gemm.k(), gemm.n()) > 1 << 28) return "needs sizes from 1 to 2^28";
    if (!has_vectors(a.values) || !has_vectors(b.values) || gemm.k() % PackedGemvSpec::slab != 0)
      return "needs the depth of a and of b in aligned runs of 16 bytes";
    if (b.has_depth_blocks() && b.depth_block % PackedGemvSpec::slab != 0)
      return fmt::format("needs scales for multiples of 32 values, got {}", b.depth_block);
    return "";
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& problem) const override {
    const plugin::ScaledGemm gemm(problem);
    std::vector<Config> configs;
    for (const int rows : {1, 8, 16}) {
      if (rows != (gemm.m() <= 1 ? 1 : gemm.m() <= 8 ? 8 : 16)) continue;
      for (const int columns : {16, 32, 48, 64}) {
        for (const int warps : {4, 8, 16}) {
          for (const int stages : {2, 3, 4}) {
            for (const int ahead : {0, 32, 128}) {
              for (const int spread : {0, 1}) {
                const Config config{{"rows", rows}, {"columns", columns}, {"warps", warps}, {"stages", stages}, {"ahead", ahead}, {"spread", spread}};
                if (spec_of(gemm, config).shared_bytes() <= shared_bytes_each(target, 2 - spread) && (warps > 4 || columns == 16) && (spread || warps < 16 || columns * ceil_div(rows, 8) <= 32)) configs.push_back(config);
              }
            }
          }
        }
      }
    }
    return configs;
  }

  // In cycles: a multiprocessor must issue its blocks' instructions and take in their bytes, and each warp must wait
  // for its steps in turn.
  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const plugin::ScaledGemm gemm(problem);
    const PackedGemvSpec spec = spec_of(gemm, config);
    const Costs& costs = packed_gemv_costs;
    const double row_tiles = expected_row_tiles(gemm, spec.rows);
    const double blocks = std::ceil(row_tiles * real(ceil_div(gemm.n(), spec.columns)) / target.units);
    const double steps = real(ceil_div(gemm.k(), PackedGemvSpec::step));
    const double tokens = ceil_div(spec.rows, 8);
    const double scaling = (spec.form.b.has_zero ? 10 : 2) + 4 * tokens;
    const double issue = 40 + 28 * tokens + spec.columns / 16.0 * (80 + 8 * tokens + scaling * 4 / spec.block_slabs);
    const double bytes = spec.columns * PackedGemvSpec::line_bytes +
                         std::min<double>(spec.rows, real(gemm.m())) * PackedGemvSpec::row_bytes;
    const double busy = blocks * steps * smooth_max(costs.shared_issue * issue / 4, bytes / costs.intake_bytes);
    const double together = std::clamp(shared_bytes_each(target, 1) / spec.shared_bytes(), 1, 32 / spec.warps);
    const double turn = std::max(costs.own_issue * issue, costs.memory_latency / spec.stages);
    const double chain = std::ceil(blocks / together) * (costs.memory_latency + std::ceil(steps / spec.warps) * turn);
    const double cycles = smooth_max(busy, chain) + blocks * spec.rows * spec.columns * costs.output;
    return {.us = costs.launch_us + smooth_max(1e6 * cycles / target.clock_hz,
                                               1e6 * costs.memory_factor * tensor_bytes(gemm) / target.bandwidth)};
  }

 private:
  std::string spec(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    return "PackedGemvSpec" + initialiser(spec_of(plugin::ScaledGemm(problem), config));
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const plugin::ScaledGemm gemm(problem);
    const PackedGemvSpec spec = spec_of(gemm, config);
    ScaledKernel::Shape shape{"packed_gemv", spec.rows, spec.columns, spec.threads(), spec.shared_bytes()};
    if (integer(config, "spread") != 0)
      shape.shared_bytes = evenly_spread(target, {ceil_div(gemm.n(), spec.columns), shape.threads, shape.shared_bytes}).shared_bytes;
    return std::make_unique<ScaledKernel>(target, gemm, shape, std::move(module));
  }
};

}  // namespace
}  // namespace packed_gemv

std::unique_ptr<plugin::Family> make_packed_gemv(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{.name = "packed_gemv",
                                        .summary = "4-bit weights times a few rows, streamed by each warp by itself",
                                        .operations = scaled_operations,
                                        .priority = 40,
                                        .understands = "program,gated"};
  return std::make_unique<packed_gemv::PackedGemv>(runtime, description);
}

}  // namespace strop::gpu
