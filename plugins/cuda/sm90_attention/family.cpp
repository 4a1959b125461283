#include <bit>
#include <numeric>
#include <set>

#include "cuda/hopper/tensor_map.hpp"
#include "cuda/sm90_attention/spec.hpp"
#include "gpu/shared/attention.hpp"

namespace strop::cuda {
namespace sm90_attention {
namespace {

Boxed boxed(const Tensor& tensor) {
  const auto& [shape, strides] = std::tie(tensor.shape, tensor.strides);
  return {tensor.dtype, {shape[3], shape[2], shape[1], shape[0]}, {1, strides[2], strides[1], strides[0]}};
}

/// The rings take what shared memory there is. The next tile's queries matter more than a third stage of keys.
Sm90AttentionSpec spec_of(const Target& target, const plugin::Attention& problem, const Config& config) {
  const int schedule = integer(config, "overlap");
  Sm90AttentionSpec spec{form_of(problem, false, 256),
                         integer(config, "tile_m"),
                         integer(config, "tile_n"),
                         integer(config, "blocks"),
                         1,
                         2,
                         schedule % 2 != 0,
                         schedule >= 2,
                         false};
  for (int* stages : {&spec.query_stages, &spec.stages, &spec.query_stages, &spec.stages}) {
    if (++*stages; spec.shared_bytes() > shared_bytes_each(target, spec.blocks)) --*stages;
  }
  const Operand& y = problem.y;
  spec.staged = spec.query_stages > 1 && spec.form.slices == 1 && problem.value_depth() <= problem.depth() &&
                y.dtype != f32 && spec.form.store_width == 4 && boxed(y).reachable(y.alignment);
  return spec;
}

bool fits(const Target& target, const Sm90AttentionSpec& spec) {
  const int others = 30 + (spec.form.masked ? 16 : 0) + (spec.form.banded ? 4 : 0);
  // The assembler holds one instruction to the registers of the launch, whatever a consumer takes later.
  const int widest_product = std::max(spec.tile_n, spec.form.slice() + 8) / 2;
  return spec.tile_n / 2 + (spec.overlap ? spec.tile_n / 4 : 0) + spec.form.slice() / 2 + others <=
             spec.consumer_registers() &&
         widest_product + 26 <= spec.launch_registers() &&
         spec.shared_bytes() <= shared_bytes_each(target, spec.blocks);
}

class Kernel final : public AttentionKernel {
 public:
  Kernel(const Target& target, const plugin::Attention& problem, const Sm90AttentionSpec& spec,
         const AttentionGrid& tiles, const std::shared_ptr<const Module>& module)
      : AttentionKernel(target, problem, tiles,
                        evenly_spread(target, {std::min(tiles.tiles, i64{target.units} * spec.blocks), spec.threads(),
                                               spec.shared_bytes()}),
                        module),
        staged_(spec.staged) {
    const auto map_of = [](const Tensor& tensor, int depth, int rows) {
      return tiled_map(boxed(tensor), MapUse::factor, Sm90AttentionSpec::panel_columns(depth), rows);
    };
    maps_.box_rows = problem.pages ? std::gcd(narrow(problem.k.shape[2]), spec.tile_n) : spec.tile_n;
    maps_.query_map = map_of(problem.q, spec.form.depth, spec.tile_m);
    maps_.key_map = map_of(problem.k, spec.form.depth, maps_.box_rows);
    maps_.value_map = map_of(problem.v, spec.form.slice(), maps_.box_rows);
    if (staged_)
      maps_.output_map =
          tiled_map(boxed(problem.y), MapUse::exact, Sm90AttentionSpec::panel_columns(spec.form.depth), 16);
  }

 private:
  void launch(const Launcher& kernel, const AttentionParams& params, Stream stream) const override {
    Sm90AttentionParams all = maps_;
    static_cast<AttentionParams&>(all) = params;
    set_address(all.query_map, params.q.data);
    set_address(all.key_map, params.k.data);
    set_address(all.value_map, params.v.data);
    if (staged_) set_address(all.output_map, params.y.data);
    kernel(all, stream);
  }

  Sm90AttentionParams maps_{};
  bool staged_;
};

double estimate_us(const Target& target, const plugin::Attention& problem, const Sm90AttentionSpec& spec,
                   const AttentionGrid& grid) {
  // In cycles, for one step of one consumer. A narrow tile's scores wait for Q to come from shared memory.
  const double scores = spec.form.padded_depth() / 16.0 * std::max(spec.tile_n / 2.0, 16 + spec.tile_n / 4.0);
  const double values = spec.tile_n / 16.0 * spec.form.slice() / 2;
  const double softmax = (spec.form.masked ? 9.0 : 6.0) * spec.tile_n + 80;
  const double alone = 400 + scores + (spec.overlap ? smooth_max(values, 1.35 * softmax) : values + 1.35 * softmax);
  const double step = smooth_max(1.4 * (scores + values), softmax) * (spec.overlap || spec.pingpong ? 1 : 1.04);
  const double ends = 14.6 * spec.form.slice() + (spec.form.banded ? 4.8 * spec.tile_n : 0);

  // Tiles of uneven length fill most of the last round.
  const auto rounds = [&](int slots) {
    const double whole = real(ceil_div(grid.tiles, slots));
    return spec.form.banded ? std::lerp(whole, std::max(real(grid.tiles) / slots, 1.0), 0.5) : whole;
  };
  const double busy = rounds(target.units) * spec.consumers() * (grid.mean_steps * step + ends);
  const double waiting = std::max(rounds(target.units * spec.blocks) * grid.mean_steps, grid.most_steps) * alone;
  // The copy engine is slow on rows that end within a panel.
  const bool ragged = spec.form.depth % Sm90AttentionSpec::panel_columns(spec.form.depth) != 0;
  const double loading = ragged ? rounds(target.units) * (spec.tile_m + 2 * grid.mean_steps * spec.tile_n) * 10 : 0;
  const double cycle = 1e6 / target.clock_hz;
  return 2.5 + smooth_max(busy * cycle, waiting * cycle, loading * cycle, grid.memory_us(target, problem)) +
         grid.join_us(target);
}

/// Untuned calls keep to these, so that few binaries serve all lengths.
bool is_usual(const plugin::Attention& problem, const Sm90AttentionSpec& spec, const AttentionGrid& grid) {
  const bool takes_turns = spec.consumers() > 1 && spec.blocks == 1 && grid.most_steps > 1;
  if (spec.pingpong != takes_turns) return false;
  if (problem.banded && problem.keys() > 128) return spec.tile_n == 32 || spec.tile_n == 64 || spec.tile_n == 128;
  return spec.tile_n <= (spec.consumers() == 2 ? 160 : 128);
}

class Attention final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& target, const plugin::Problem& raw) const override {
    const plugin::Attention problem(raw);
    if (std::string reason = refusal_of_vectors(problem); !reason.empty()) return reason;
    for (const Operand* tensor : {&problem.q, &problem.k, &problem.v}) {
      if (!boxed(*tensor).reachable(tensor->alignment)) return "needs strides that are not negative";
    }
    if (problem.pages && problem.k.shape[2] % 8 != 0)
      return fmt::format("needs pages of a multiple of 8 keys, got {}", problem.k.shape[2]);
    if (problem.depth() <= 1024 && !space(target, raw).empty()) return {};
    return fmt::format("has too little shared memory for a depth of {}", problem.depth());
  }

  /// For each shape of block, the two widest tiles that fit, and the one that wastes the fewest keys. `overlap` is 1
  /// within consumers, 2 between them, and 3 for both.
  std::vector<Config> space(const Target& target, const plugin::Problem& raw) const override {
    const plugin::Attention problem(raw);
    std::vector<Config> configs;
    for (const auto& [tile_m, blocks] :
         {std::pair{64, 1}, {64, 2}, {64, 3}, {64, 4}, {128, 1}, {128, 2}, {192, 1}, {256, 1}}) {
      if (tile_m >= problem.queries() + 64) continue;
      for (int overlap = 0; overlap < (tile_m > 64 && blocks == 1 ? 4 : 2); ++overlap) {
        Config config{{"tile_m", tile_m}, {"tile_n", 0}, {"blocks", blocks}, {"overlap", overlap}};
        for (const int tile_n : widths(target, problem, config)) {
          config.set("tile_n", tile_n);
          const AttentionGrid whole(problem, spec_of(target, problem, config), 1);
          if ((overlap != 0 && whole.most_steps < 2) || (blocks > 1 && whole.tiles <= i64{target.units} * (blocks - 1)))
            continue;
          for (const int splits : whole.useful_splits(i64{target.units} * blocks, 4)) {
            config.set("splits", splits);
            configs.push_back(config);
          }
        }
      }
    }
    return configs;
  }

  Estimate estimate(const Target& target, const plugin::Problem& raw, const Config& config) const override {
    const plugin::Attention problem(raw);
    const Sm90AttentionSpec spec = spec_of(target, problem, config);
    const AttentionGrid grid(problem, spec, integer(config, "splits"));
    return {.us = estimate_us(target, problem, spec, grid),
            .workspace_bytes = grid.workspace_bytes(),
            .tuned_only = is_decoding(problem) || !is_usual(problem, spec, grid)};
  }

 private:
  static std::set<int> widths(const Target& target, const plugin::Attention& problem, Config config) {
    int widest = 256;
    for (; widest >= 32; widest -= 16) {
      config.set("tile_n", widest);
      if (fits(target, spec_of(target, problem, config))) break;
    }
    if (widest < 32) return {};
    const auto evened = [keys = problem.keys()](int most) {
      return std::max(round_up(ceil_div(keys, ceil_div(keys, most)), 16), 32);
    };
    const auto usual = static_cast<int>(std::bit_floor<unsigned>(std::min(widest, 128)));
    if (problem.banded && problem.keys() > 128) return {widest, usual};
    return {evened(widest), evened(std::max(widest - 16, 32)), evened(usual)};
  }

  std::string spec(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    return "cuda::Sm90AttentionSpec" + initialiser(spec_of(target, plugin::Attention(problem), config));
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& raw, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const plugin::Attention problem(raw);
    const Sm90AttentionSpec spec = spec_of(target, problem, config);
    return std::make_unique<Kernel>(target, problem, spec, AttentionGrid(problem, spec, integer(config, "splits")),
                                    module);
  }
};

}  // namespace
}  // namespace sm90_attention

std::unique_ptr<plugin::Family> make_sm90_attention(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{.name = "sm90_attention",
                                        .summary = "Hopper's TMA and wgmma, with the softmax beside the products",
                                        .platform = "cuda",
                                        .operations = "attention",
                                        .architectures = "sm_90",
                                        .priority = 50};
  return std::make_unique<sm90_attention::Attention>(runtime, description);
}

}  // namespace strop::cuda
