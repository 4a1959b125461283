#include "gpu/packed_gemv/spec.hpp"

#include <numeric>

#include "gpu/shared/scaled.hpp"

namespace strop::gpu {
namespace packed_gemv {

/// In cycles unless their names say otherwise.
struct Costs {
  double shared_issue, own_issue;  ///< An instruction's, for the multiprocessor and for its own warp.
  double start;                    ///< The instructions before a warp's first step.
  double copied_piece;             ///< For the multiprocessor, which looks up each in L1.
  double memory_latency, output, launch_us;
  double crowding_us;  ///< Where the next kernel's blocks find no room beside this one's.
};

STROP_FITTED(Costs, packed_gemv_costs){.shared_issue = 1.21,
                                       .own_issue = 3.71,
                                       .start = 1010,
                                       .copied_piece = 3.14,
                                       .memory_latency = 3070,
                                       .output = 0.59,
                                       .launch_us = 0.437,
                                       .crowding_us = 0.263};

namespace {

constexpr int most_rows = 64;
constexpr int resident_warps = 16;  ///< Those whose registers a multiprocessor has.

PackedGemvSpec spec_of(const Target& target, const plugin::ScaledGemm& gemm, const Config& config) {
  const int slabs = integer(config, "slabs");
  const int columns = integer(config, "columns");
  const std::int64_t block = gemm.b.has_depth_blocks() ? gemm.b.depth_block / PackedGemvSpec::slab : slabs;
  return {.form = form_of(gemm),
          .rows = integer(config, "rows"),
          .columns = columns,
          .warps = integer(config, "warps"),
          .slabs = slabs,
          .block_slabs = narrow(std::gcd(block, slabs)),
          .prefetches = !gemm.ends && gemm.batches() * gemm.n() <= std::int64_t{3} * target.units * columns};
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
    // An expert may well get twice its share.
    const std::int64_t m = gemm.ends ? std::min(gemm.m(), ceil_div(2 * gemm.m(), gemm.batches())) : gemm.m();
    const int rows = m <= 1 ? 1 : m <= 4 ? 4 : m <= 8 ? 8 : 16;
    for (const int columns : {16, 32, 48, 64}) {
      for (const int warps : {4, 8, 16}) {
        for (const int slabs : {4, 8}) {
          const Config config{{"rows", rows}, {"columns", columns}, {"warps", warps}, {"slabs", slabs}};
          const PackedGemvSpec spec = spec_of(target, gemm, config);
          const bool has_registers = warps < 16 || columns * ceil_div(rows, 8) <= 32;
          if (has_registers && spec.shared_bytes() <= target.shared_bytes &&
              spec.blocks() <= PackedGemvSpec::most_blocks)
            configs.push_back(config);
        }
      }
    }
    return configs;
  }

  // In cycles: a multiprocessor must issue its blocks' instructions and copies, and each warp must wait
  // for its steps in turn.
  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const plugin::ScaledGemm gemm(problem);
    const PackedGemvSpec spec = spec_of(target, gemm, config);
    const Costs& costs = packed_gemv_costs;
    const double row_tiles = expected_row_tiles(gemm, spec.rows);
    const double blocks = std::ceil(row_tiles * real(ceil_div(gemm.n(), spec.columns)) / target.units);
    const double steps = real(ceil_div(gemm.k(), spec.step()));
    const double tokens = ceil_div(spec.rows, 8);
    const double scaling = (spec.form.b.has_zero ? 10 : 2) + 4 * tokens;
    const double issue =
        40 + spec.slabs * (7 * tokens + spec.columns / 16.0 * (20 + 2 * tokens + scaling / spec.block_slabs));
    const double pieces = spec.columns + 4 * std::min<double>(spec.rows, real(gemm.m()));
    const double busy = blocks * smooth_max(costs.shared_issue * (steps * issue + spec.warps * costs.start) / 4,
                                            costs.copied_piece * steps * pieces);
    const double together =
        std::clamp(shared_bytes_each(target, 1) / spec.shared_bytes(), 1, resident_warps / spec.warps);
    const double chain = std::ceil(blocks / together) *
                         (costs.memory_latency + std::ceil(steps / spec.warps) *
                                                     smooth_max(costs.own_issue * issue, costs.memory_latency / 2));
    const double cycles = smooth_max(busy, chain) + blocks * spec.rows * spec.columns * costs.output;
    return {.us = costs.launch_us + (blocks >= together ? costs.crowding_us : 0) +
                  smooth_max(1e6 * cycles / target.clock_hz, 1e6 * tensor_bytes(gemm) / target.bandwidth)};
  }

 private:
  std::string spec(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    return "PackedGemvSpec" + initialiser(spec_of(target, plugin::ScaledGemm(problem), config));
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const plugin::ScaledGemm gemm(problem);
    const PackedGemvSpec spec = spec_of(target, gemm, config);
    const ScaledKernel::Shape shape{"packed_gemv", spec.rows, spec.columns, spec.threads(), spec.shared_bytes()};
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
