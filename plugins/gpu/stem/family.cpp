#include "gpu/stem/spec.hpp"

#include "gpu/shared/direct.hpp"

namespace strop::gpu {
namespace stem {

/// In cycles unless their names say otherwise.
struct StemCosts {
  double fragment, product, read, instruction, plane, weight;  ///< Of a warp.
  double start, load_latency, fragment_latency;                ///< Of a block by itself.
  double memory;                                               ///< A factor on its time.
  double launch_us;
};

STROP_FITTED(StemCosts, stem_costs){.fragment = 145,
                                    .product = 6.62,
                                    .read = 8.68,
                                    .instruction = 1.75,
                                    .plane = 54.6,
                                    .weight = 19.2,
                                    .start = 1570,
                                    .load_latency = 3300,
                                    .fragment_latency = 196,
                                    .memory = 1.3,
                                    .launch_us = 1.23};

namespace {

constexpr int most_channels = 15;
constexpr int most_weight_registers = 128;

/// Of a shape, of strides or of a setting, the entries for the last two dimensions.
int down(const Dims& values) { return static_cast<int>(values.end()[-2]); }
int across(const Dims& values) { return static_cast<int>(values.back()); }

/// With the narrowest warps.
StemSpec spec_of(const plugin::Conv& conv) {
  const std::int64_t channels = conv.x.shape[1];
  const bool volume = conv.spatial_rank() == 3;
  const bool paired = across(conv.stride) * channels % 2 == 0;
  const Dims& strides = conv.x.strides;
  return {.input = conv.x.dtype,
          .channels = static_cast<int>(channels),
          .volume = volume,
          .filter_planes = volume ? static_cast<int>(conv.w.shape[2]) : 1,
          .filter_rows = down(conv.w.shape),
          .filter_columns = across(conv.w.shape),
          .dilation_columns = across(conv.dilation),
          .paired = paired,
          .lead = paired ? static_cast<int>(across(conv.padding) * channels % 2) : 0,
          .vector = vector_width(conv.x, 8, {across(conv.x.shape) * channels, strides[0], strides[2], down(strides)}),
          .warp_out = 8,
          .warps_n = 1,
          .warps_m = 1,
          .out_vector = 1,
          .prepared = conv.w.constant,
          .epilogue = epilogue_spec(conv.epilogue, conv.y)};
}

StemPlanes planes_of(const plugin::Conv& conv) {
  if (conv.spatial_rank() != 3) return {};
  return {.stride = static_cast<int>(conv.stride[0]),
          .padding = static_cast<int>(conv.padding[0]),
          .dilation = static_cast<int>(conv.dilation[0]),
          .out_count = Divisor(conv.y.shape[2])};
}

/// A config applied to a problem.
struct Launch {
  StemSpec spec;
  StemParams params{};
  int blocks_per_unit;
  std::int64_t shared_bytes;

  Launch(const Target& target, const plugin::Conv& conv, const Config& config) : spec(spec_of(conv)) {
    spec.warp_out = integer(config, "warp_out");
    spec.warps_n = integer(config, "warps_n");
    spec.warps_m = integer(config, "warps_m");
    const int own = spec.warp_out / 4;
    const std::optional<Operand>& addend = conv.epilogue.addend;
    if (channel_width(conv.y, own) == own && (!addend || channel_width(*addend, own) == own)) spec.out_vector = own;

    static_cast<DirectSizes&>(params) = direct_sizes(conv);
    params.planes = planes_of(conv);
    params.row_stride = down(conv.stride);
    params.row_dilation = down(conv.dilation);
    params.window_step = across(conv.stride) * spec.channels;
    const int before = params.left * spec.channels + spec.lead;
    params.first_element = -round_up(before, 8);
    params.skew = -before - params.first_element;

    // Tiles after the first start on a multiple of 16 outputs, and so on a whole vector.
    const int tiles = ceil_div(params.out_width, integer(config, "columns"));
    params.tile_columns = Divisor(tiles == 1 ? params.out_width : round_up(ceil_div(params.out_width, tiles), 16));
    params.tile_rows = std::min(integer(config, "rows"), params.out_height);
    params.tiles_across = Divisor(ceil_div(params.out_width, params.tile_columns.value));
    params.tiles_down = Divisor(ceil_div(params.out_height, params.tile_rows));
    params.tiles = params.images * params.planes.out_count.value * params.tiles_down.value * params.tiles_across.value;
    params.filter_blocks = Divisor(ceil_div(params.filters, spec.warps_n * spec.warp_out));
    params.rows_in = (params.tile_rows - 1) * params.row_stride + (spec.filter_rows - 1) * params.row_dilation + 1;
    const int pitch =
        round_up(params.skew + (params.tile_columns.value - 1) * params.window_step + spec.row_slices() * 8, 8);
    params.row_pieces = Divisor(pitch / piece_elements(spec.vector));
    shared_bytes = i64{4} * spec.filter_planes * params.rows_in * pitch;
    params.stage_elements = static_cast<int>(shared_bytes / 4);
    blocks_per_unit = params.rows_in < 1024 ? std::min(spec.resident_blocks(), 8) : 0;
    while (blocks_per_unit > 0 && shared_bytes > shared_bytes_each(target, blocks_per_unit)) --blocks_per_unit;
  }

  /// For each block of filters: as many as are resident, but no more than give each the same number of tiles.
  int walkers(const Target& target) const {
    const int resident = std::max(1, blocks_per_unit * target.units / params.filter_blocks.value);
    return ceil_div(params.tiles, ceil_div(params.tiles, resident));
  }
};

class Stem final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& target, const plugin::Problem& problem) const override {
    const plugin::Conv conv = planar(problem);
    if (std::string reason = refusal_of_direct(target, conv); !reason.empty()) return reason;
    const auto& [shape, strides] = std::tie(conv.x.shape, conv.x.strides);
    if (conv.groups != 1) return fmt::format("needs one group, got {}", conv.groups);
    if (shape[1] > most_channels) return fmt::format("takes at most {} channels, got {}", most_channels, shape[1]);
    if ((shape[1] != 1 && strides[1] != 1) || (across(shape) != 1 && across(strides) != shape[1])) {
      return "needs the rows of x packed, with their channels last";
    }
    for (const Operand* tensor : {&conv.x, &conv.y, conv.epilogue.addend ? &*conv.epilogue.addend : &conv.y}) {
      if (std::abs(down(tensor->strides)) > 1 << 20 || std::abs(across(tensor->strides)) > 1 << 20)
        return "needs neighbouring rows and pixels within 2^20 elements";
    }
    const StemSpec spec = spec_of(conv);
    if (i64{spec.filter_planes} * spec.filter_rows * spec.row_slices() > most_weight_registers)
      return "needs a filter that fits the registers";
    const double rows = real(conv.y.shape[0] * planes_of(conv).out_count.value) * down(conv.y.shape);
    if (rows * ceil_div(across(conv.y.shape), 16) > 0x1p30) {
      return "needs fewer tiles than 31 bits can count";
    }
    return {};
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& problem) const override {
    const plugin::Conv conv = planar(problem);
    std::vector<Config> configs;
    for (const int warp_out : {32, 16, 8}) {
      const std::int64_t shares = ceil_div(conv.y.shape[1], warp_out);
      if (spec_of(conv).slices() * warp_out / 8 > most_weight_registers ||
          (warp_out == 8 && !configs.empty() && shares > 1))
        continue;
      const auto warps_n = static_cast<int>(ceil_div(shares, ceil_div(shares, 8)));
      for (int warps_m = 1; warps_m * warps_n <= 8; warps_m *= 2) {
        for (const int columns : {128, 32}) {
          for (int rows = 1; rows <= 16 && rows < 2 * down(conv.y.shape); rows *= 2) {
            Config config{{"columns", columns},
                          {"rows", rows},
                          {"warp_out", warp_out},
                          {"warps_n", warps_n},
                          {"warps_m", warps_m}};
            const bool distinct = columns == 128 || across(conv.y.shape) > columns;
            if (distinct && Launch(target, conv, config).blocks_per_unit > 0) configs.push_back(std::move(config));
          }
        }
      }
    }
    return configs;
  }

  // In cycles: a multiprocessor must do all its warps' work, of which tensor cores, shared memory and instruction issue
  // overlap only in part, and each block must do its own tiles in sequence.
  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const Launch launch(target, planar(problem), config);
    const auto& [spec, params, blocks_per_unit, shared_bytes] = launch;
    const StemCosts& costs = stem_costs;
    const int walkers = launch.walkers(target);
    const double tiles = real(ceil_div(params.tiles, walkers));
    const double blocks = real(ceil_div(walkers * params.filter_blocks.value, target.units));
    const double fragments = real(ceil_div(params.tile_rows * params.tile_columns.value, 16 * spec.warps_m));
    const double reads = 2.0 * spec.slices() * (spec.paired ? 1 : 2);
    const double issue = reads + spec.weight_registers() / 2.0 + spec.warp_out * (spec.out_vector > 1 ? 1 : 6);
    const double fragment = std::max(
        {costs.product * spec.weight_registers(), costs.read * reads, costs.fragment + costs.instruction * issue});
    const double pieces = real(params.rows_in) * params.row_pieces.value / spec.threads();
    const double copies = spec.filter_planes * (pieces * piece_instructions(spec.vector) + costs.plane);
    const double busy = blocks * spec.threads() / 128 *
                        (tiles * (fragments * fragment + copies) + spec.weight_registers() * costs.weight);
    const double chain = costs.start + tiles * std::max(costs.load_latency,
                                                        fragments * (fragment + costs.fragment_latency) + 2 * copies);
    const double cycle_us = 1e6 / target.clock_hz;
    return {.us = costs.launch_us +
                  smooth_max(busy * cycle_us, chain * cycle_us,
                             costs.memory * 1e6 * tensor_bytes(contraction_of(problem)) / target.bandwidth),
            .specialisable = true};
  }

 private:
  std::string spec(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    return "StemSpec" + initialiser(Launch(target, planar(problem), config).spec);
  }

  Words sizes(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    return words_of<StemSizes>(Launch(target, planar(problem), config).params);
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const plugin::Conv conv = planar(problem);
    const Launch launch(target, conv, config);
    const int filter_blocks = launch.params.filter_blocks.value;
    const Grid grid{i64{launch.walkers(target)} * filter_blocks, launch.spec.threads(),
                    static_cast<int>(launch.shared_bytes)};
    return std::make_unique<DirectKernel<StemParams>>(
        target, conv, launch.params, grid, filter_blocks * launch.spec.warps_n, launch.spec.weight_registers(), module);
  }
};

}  // namespace
}  // namespace stem

std::unique_ptr<plugin::Family> make_stem(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{
      .name = "stem",
      .summary = "few channels on tensor cores, from sm_80 on; reads windows straight from the unpadded image",
      .operations = "conv",
      .priority = 60,
      .understands = "program"};
  return std::make_unique<stem::Stem>(runtime, description);
}

}  // namespace strop::gpu
