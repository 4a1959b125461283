#include "hip/matrix_attention/spec.hpp"

#include "gpu/shared/attention.hpp"
#include "hip/matrix/cost.hpp"

namespace strop::hip {

using namespace gpu;

namespace matrix_attention {
namespace {

struct Tiling {
  static constexpr const char* name = "MatrixAttentionSpec";

  static MatrixAttentionSpec spec_of(const Target& target, const plugin::Attention& problem, const Config& config) {
    return {form_of(problem, true, 128), architecture_of(target).generation, integer(config, "tile_m"),
            integer(config, "tile_n"), integer(config, "waves")};
  }
};

/// A lane's scores and sums, what is in flight with its addresses, and about what else it needs.
int registers_of(const MatrixAttentionSpec& spec) {
  const int columns = spec.tile_n * (spec.form.masked ? 3 : 2) + spec.form.slice();
  return spec.wave_rows() * columns / lanes_of(spec.generation) +
         2 * (spec.keys().registers() + spec.values().registers()) + 64;
}

class MatrixAttention final : public AttentionFamily<Tiling> {
 public:
  using AttentionFamily::AttentionFamily;

  std::string refusal(const Target& target, const plugin::Problem& raw) const override {
    const plugin::Attention problem(raw);
    if (std::string reason = refusal_of_vectors(problem); !reason.empty()) return reason;
    if (problem.depth() > 0 && problem.depth() <= 1024 && !space(target, raw).empty()) return {};
    return fmt::format("has no tile for a depth of {}", problem.depth());
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& raw) const override {
    const plugin::Attention problem(raw);
    std::vector<Config> configs;
    for (const auto& [tile_m, waves] : {std::pair{32, 2}, {64, 4}, {128, 4}, {128, 8}}) {
      for (const int tile_n : {32, 64}) {
        Config config{{"tile_m", tile_m}, {"tile_n", tile_n}, {"waves", waves}};
        const MatrixAttentionSpec spec = Tiling::spec_of(target, problem, config);
        if (spec.shared_bytes() > target.shared_bytes || registers_of(spec) > 256 || spec.queries().loads() > 32)
          continue;
        const AttentionGrid whole(problem, spec, 1);
        if (tile_m > 64 && whole.rows <= 64) continue;
        for (const int splits : whole.useful_splits(2 * i64{target.units}, 4)) {
          config.set("splits", splits);
          configs.push_back(config);
        }
      }
    }
    return configs;
  }

  Estimate estimate(const Target& target, const plugin::Problem& raw, const Config& config) const override {
    const plugin::Attention problem(raw);
    const MatrixAttentionSpec spec = Tiling::spec_of(target, problem, config);
    const AttentionGrid grid(problem, spec, integer(config, "splits"));
    const double scores = spec.tile_m * spec.tile_n;
    const int both_depths = spec.depth() + spec.form.slice();
    const MatrixStep products{.type = spec.form.input,
                              .flops = 2 * scores * both_depths,
                              .factors = real(spec.tile_m * spec.depth() + spec.waves * spec.tile_n * both_depths) /
                                         16 / depth_of(spec.generation),
                              .staged = {spec.keys(), spec.values()}};
    constexpr double softmax_flops = 20;
    const double step =
        products.cycles(target) + scores * softmax_flops * target.units * target.clock_hz / target.flops_f32;
    const double each = real(ceil_div(grid.tiles, target.units));
    const double rounds = each / resident_blocks(target, spec.threads(), registers_of(spec), spec.shared_bytes());
    const double busy = each * (grid.mean_steps + 1) * step;
    const double waiting =
        (std::max(rounds * grid.mean_steps, grid.most_steps) + 2) * std::max(step, MatrixStep::memory_latency_cycles);
    return {.us = 2.6 +
                  smooth_max(1e6 * busy / target.clock_hz, 1e6 * waiting / target.clock_hz,
                             grid.memory_us(target, problem)) +
                  grid.join_us(target),
            .workspace_bytes = grid.workspace_bytes()};
  }
};

}  // namespace
}  // namespace matrix_attention

std::unique_ptr<plugin::Family> make_matrix_attention(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{.name = "matrix_attention",
                                        .summary = "MFMA or WMMA, with a wave for each 16 or 32 queries",
                                        .platform = "hip",
                                        .operations = "attention",
                                        .priority = 30};
  return std::make_unique<matrix_attention::MatrixAttention>(runtime, description);
}

}  // namespace strop::hip
