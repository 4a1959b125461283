#include "gpu/decode_attention/spec.hpp"

#include "gpu/shared/attention.hpp"

namespace strop::gpu {
namespace decode_attention {
namespace {

struct Tiling {
  static constexpr const char* name = "DecodeAttentionSpec";

  static DecodeAttentionSpec spec_of(const Target& /*target*/, const plugin::Attention& problem, const Config& config) {
    return {form_of(problem, true, 256), integer(config, "warps"), integer(config, "stages")};
  }
};

/// The shapes of block that fit. The first is that of untuned calls, so that every length has the same binary.
std::vector<Config> blocks_that_fit(const Target& target, const plugin::Attention& problem) {
  std::vector<Config> configs;
  for (const auto& [warps, stages] : {std::pair{4, 3}, {4, 2}, {8, 2}, {8, 3}, {4, 4}, {2, 2}, {1, 2}}) {
    const Config config{{"warps", warps}, {"stages", stages}};
    if (problem.depth() <= 1024 && Tiling::spec_of(target, problem, config).shared_bytes() <= target.shared_bytes &&
        (warps > 1 || configs.empty()))
      configs.push_back(config);
  }
  return configs;
}

i64 slots_for(const Target& target, const DecodeAttentionSpec& spec) {
  return target.units * std::clamp<i64>(target.shared_bytes / spec.shared_bytes(), 1, 16 / spec.warps);
}

class DecodeAttention final : public AttentionFamily<Tiling> {
 public:
  using AttentionFamily::AttentionFamily;

  std::string refusal(const Target& target, const plugin::Problem& raw) const override {
    const plugin::Attention problem(raw);
    if (std::string reason = refusal_of_mma(target, problem.q, problem.k); !reason.empty()) return reason;
    if (std::string reason = refusal_of_vectors(problem); !reason.empty()) return reason;
    if (const i64 rows = i64{problem.queries()} * problem.group(); rows > 128)
      return fmt::format("needs at most 128 queries for each head of keys, got {}", rows);
    if (!blocks_that_fit(target, problem).empty()) return {};
    return fmt::format("has too little shared memory for a depth of {}", problem.depth());
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& raw) const override {
    const plugin::Attention problem(raw);
    std::vector<Config> configs;
    for (Config config : blocks_that_fit(target, problem)) {
      const DecodeAttentionSpec spec = Tiling::spec_of(target, problem, config);
      for (const int splits : AttentionGrid(problem, spec, 1).useful_splits(slots_for(target, spec), spec.warps)) {
        config.set("splits", splits);
        configs.push_back(config);
      }
    }
    return configs;
  }

  // A block gets its stages filled once for each trip to memory, and a multiprocessor loads about 28 bytes a cycle.
  Estimate estimate(const Target& target, const plugin::Problem& raw, const Config& config) const override {
    const plugin::Attention problem(raw);
    const DecodeAttentionSpec spec = Tiling::spec_of(target, problem, config);
    const AttentionGrid grid(problem, spec, integer(config, "splits"));
    const double rounds = real(ceil_div(grid.tiles, slots_for(target, spec)));
    const double turn = std::max(1.1 / spec.stages, 0.12 + 0.001 * (spec.form.depth + spec.form.slice()));
    const double waiting = rounds * (1.2 + std::ceil(grid.mean_steps / spec.warps) * turn);
    const double bytes = grid.mean_steps * grid.tile_n * 2 * (spec.form.depth + spec.form.slice());
    const double loading = real(ceil_div(grid.tiles, target.units)) * bytes / (28 * target.clock_hz) * 1e6;
    return {.us = 2 + smooth_max(waiting, 1.5 + loading, grid.memory_us(target, problem)) + grid.join_us(target),
            .workspace_bytes = grid.workspace_bytes(),
            .tuned_only = !config.contains(blocks_that_fit(target, problem).front())};
  }
};

}  // namespace
}  // namespace decode_attention

std::unique_ptr<plugin::Family> make_decode_attention(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{
      .name = "decode_attention",
      .summary = "mma.sync for few queries, with the keys split among warps and blocks",
      .operations = "attention",
      .priority = 35};
  return std::make_unique<decode_attention::DecodeAttention>(runtime, description);
}

}  // namespace strop::gpu
