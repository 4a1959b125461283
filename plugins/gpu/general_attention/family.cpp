#include "gpu/general_attention/spec.hpp"

#include "gpu/shared/attention.hpp"

namespace strop::gpu {
namespace general_attention {
namespace {

struct Tiling {
  static constexpr const char* name = "GeneralAttentionSpec";

  static GeneralAttentionSpec spec_of(const Target& target, const plugin::Attention& problem, const Config& config) {
    const auto width_of = [](const Operand& each) {
      const Dims& strides = each.strides;
      return strides[3] == 1 || each.shape[3] == 1
                 ? vector_width(each, 4, {strides[0], strides[1], strides[2], each.shape[3]})
                 : 0;
    };
    const int tile_m = integer(config, "tile_m");
    GeneralAttentionSpec spec{form_of(problem, true, tile_m == 64 ? 128 : 64),
                              vendor::capabilities(target).lanes,
                              tile_m,
                              0,
                              width_of(problem.q),
                              width_of(problem.k),
                              width_of(problem.v)};
    for (int most = 128; spec.chunk == 0 || spec.shared_bytes() > target.shared_bytes; most /= 2)
      spec.chunk = round_up(ceil_div(problem.depth(), ceil_div(problem.depth(), most)), 8);
    return spec;
  }
};

class GeneralAttention final : public AttentionFamily<Tiling> {
 public:
  using AttentionFamily::AttentionFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }

  std::vector<Config> space(const Target& target, const plugin::Problem& raw) const override {
    const plugin::Attention problem(raw);
    std::vector<Config> configs;
    for (const int tile_m : {64, 128}) {
      const AttentionGrid whole(problem, Tiling::spec_of(target, problem, {{"tile_m", tile_m}}), 1);
      if (tile_m > 64 && (whole.rows <= 64 || problem.value_depth() > 64)) continue;
      for (const int splits : whole.useful_splits(2 * i64{target.units}, 2))
        configs.push_back({{"tile_m", tile_m}, {"splits", splits}});
    }
    return configs;
  }

  // Taller tiles load less from shared memory for each FMA. A block by itself waits for its loads.
  Estimate estimate(const Target& target, const plugin::Problem& raw, const Config& config) const override {
    const plugin::Attention problem(raw);
    const GeneralAttentionSpec spec = Tiling::spec_of(target, problem, config);
    const AttentionGrid grid(problem, spec, integer(config, "splits"));
    const double step = 2.0 * grid.tile_m * grid.tile_n * (spec.form.depth + spec.form.slice()) /
                        (target.flops_f32 / target.units * (spec.tile_m > 64 ? 0.5 : 0.38)) * 1e6;
    const double busy = real(ceil_div(grid.tiles, target.units)) * grid.mean_steps * step;
    return {.us = 6 + smooth_max(busy, grid.most_steps * (step + 3), 1.5 * grid.memory_us(target, problem)) +
                  grid.join_us(target),
            .workspace_bytes = grid.workspace_bytes()};
  }
};

}  // namespace
}  // namespace general_attention

std::unique_ptr<plugin::Family> make_general_attention(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{.name = "general_attention",
                                        .summary = "FMA in f32; any strides, types and depths",
                                        .operations = "attention",
                                        .priority = 10};
  return std::make_unique<general_attention::GeneralAttention>(runtime, description);
}

}  // namespace strop::gpu
