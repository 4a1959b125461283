#include "gpu/mma_attention/spec.hpp"

#include "gpu/shared/attention.hpp"

namespace strop::gpu {
namespace mma_attention {
namespace {

struct Tiling {
  static constexpr const char* name = "MmaAttentionSpec";

  static MmaAttentionSpec spec_of(const Target& /*target*/, const plugin::Attention& problem, const Config& config) {
    return {form_of(problem, true, 256), integer(config, "tile_m"), integer(config, "tile_n"),
            integer(config, "warps")};
  }
};

/// A lane's scores, sums and factors, and about what else it needs.
int registers_of(const MmaAttentionSpec& spec) {
  return spec.warp_rows() * (spec.tile_n * (spec.form.masked ? 2 : 1) + spec.form.slice() + 32) / warp_size + 56;
}

class MmaAttention final : public AttentionFamily<Tiling> {
 public:
  using AttentionFamily::AttentionFamily;

  std::string refusal(const Target& target, const plugin::Problem& raw) const override {
    const plugin::Attention problem(raw);
    if (std::string reason = refusal_of_mma(target, problem.q, problem.k); !reason.empty()) return reason;
    if (std::string reason = refusal_of_vectors(problem); !reason.empty()) return reason;
    if (problem.depth() <= 1024 && !space(target, raw).empty()) return {};
    return fmt::format("has too little shared memory for a depth of {}", problem.depth());
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& raw) const override {
    const plugin::Attention problem(raw);
    std::vector<Config> configs;
    for (const auto& [tile_m, warps] : {std::pair{32, 2}, {64, 4}, {128, 4}, {128, 8}}) {
      for (const int tile_n : {16, 32, 64, 128}) {
        Config config{{"tile_m", tile_m}, {"tile_n", tile_n}, {"warps", warps}};
        const MmaAttentionSpec spec = Tiling::spec_of(target, problem, config);
        if (spec.shared_bytes() > target.shared_bytes || registers_of(spec) > 240) continue;
        const AttentionGrid whole(problem, spec, 1);
        if ((tile_n == 16 && problem.depth() <= 256) || (tile_m > 64 && whole.rows <= 64) ||
            (tile_n > 64 && problem.keys() <= 64))
          continue;
        for (const int splits : whole.useful_splits(2 * i64{target.units}, 4)) {
          config.set("splits", splits);
          configs.push_back(config);
        }
      }
    }
    return configs;
  }

  // A warp does one thing at a time, so a multiprocessor needs several to keep its tensor cores busy.
  Estimate estimate(const Target& target, const plugin::Problem& raw, const Config& config) const override {
    const plugin::Attention problem(raw);
    const MmaAttentionSpec spec = Tiling::spec_of(target, problem, config);
    const AttentionGrid grid(problem, spec, integer(config, "splits"));
    const Capabilities device = vendor::capabilities(target);
    const double rate = target.flops_16bit * device.mma_rate / target.units / target.clock_hz / 4;
    const double scores = spec.warp_rows() * spec.tile_n;
    const double products =
        2 * scores * (spec.form.padded_depth() + spec.form.slice()) / rate * (spec.warp_rows() > 16 ? 1 : 1.25);
    const double warp_step = products + scores * 0.25 + 120;
    const double each = real(ceil_div(grid.tiles, target.units));
    const double resident = std::max(1.0, std::min({each, real(target.shared_bytes / spec.shared_bytes()),
                                                    real(device.registers / (spec.threads() * registers_of(spec)))}));
    const double busy = each * spec.warps / 4 * (grid.mean_steps + 1) * warp_step;
    const double waiting = std::max(each / resident * grid.mean_steps, grid.most_steps) * (1.3 * warp_step + 200) +
                           std::ceil(each / resident) * 2500;
    return {.us = 2.6 +
                  smooth_max(1.25 * busy / target.clock_hz * 1e6, 1.25 * waiting / target.clock_hz * 1e6,
                             grid.memory_us(target, problem)) +
                  grid.join_us(target),
            .workspace_bytes = grid.workspace_bytes(),
            .tuned_only = is_decoding(problem)};
  }
};

}  // namespace
}  // namespace mma_attention

std::unique_ptr<plugin::Family> make_mma_attention(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{.name = "mma_attention",
                                        .summary = "mma.sync, with a warp for each 16 or 32 queries",
                                        .operations = "attention",
                                        .priority = 30};
  return std::make_unique<mma_attention::MmaAttention>(runtime, description);
}

}  // namespace strop::gpu
