#include "gpu/grouped_gradient/spec.hpp"

#include <set>

#include "gpu/shared/strip.hpp"

namespace strop::gpu {
namespace grouped_gradient {

/// In cycles unless their names say otherwise.
struct GroupedGradientCosts {
  double step, load, product, matrix;                ///< Of a warp.
  double start, turn, alone, piece, load_latency;    ///< Of a block by itself.
  double intake_bytes, written_bytes, summed_bytes;  ///< Of a multiprocessor, in a cycle.
  double whole_lines, part_lines;                    ///< Factors on the memory's time.
  double launch_us;
};

STROP_FITTED(GroupedGradientCosts, grouped_gradient_costs){.step = 27.3,
                                                           .load = 28,
                                                           .product = 5.46,
                                                           .matrix = 3.03,
                                                           .start = 455,
                                                           .turn = 60.4,
                                                           .alone = 1.25,
                                                           .piece = 121,
                                                           .load_latency = 1290,
                                                           .intake_bytes = 39.2,
                                                           .written_bytes = 13.3,
                                                           .summed_bytes = 22.9,
                                                           .whole_lines = 1,
                                                           .part_lines = 1.11,
                                                           .launch_us = 2.95};

namespace {

constexpr int most_registers = 232;
constexpr std::int64_t most_workspace_bytes = 32 << 20;

/// With the smallest tile.
GroupedGradientSpec spec_of(const plugin::Conv& conv) { return {strip_spec(conv), conv.w.dtype}; }

std::int64_t weight_count(const plugin::Conv& conv) {
  return conv.w.shape[0] * conv.w.shape[1] * conv.w.shape[2] * conv.w.shape[3];
}

/// Of all the line's tiles, one under the other.
std::int64_t row_count(const plugin::Conv& conv, const StripSpec& spec) {
  return line_tiles(conv, image_pitch(conv), spec) * conv.y.shape[2];
}

int resident_blocks(const Target& target, const GroupedGradientSpec& spec) {
  int blocks = spec.registers() <= most_registers ? spec.resident_blocks() : 0;
  while (blocks > 0 && spec.shared_bytes() > shared_bytes_each(target, blocks)) --blocks;
  return blocks;
}

/// The rows for a block that fill each multiprocessor with a whole number of blocks, or half of them with one. Each
/// comes also rounded to where tiles end, since every piece costs some steps more.
std::set<std::int64_t> block_heights(const Target& target, const plugin::Conv& conv, const GroupedGradientSpec& spec) {
  const std::int64_t height = conv.y.shape[2];
  const std::int64_t channel_blocks = ceil_div(conv.y.shape[1], spec.block_out());
  const std::int64_t most_slices = most_workspace_bytes / (4 * weight_count(conv));
  std::set<std::int64_t> heights;
  for (const int halves : {1, 2, 4, 6, 8, 12, 16}) {
    if (halves > 2 * resident_blocks(target, spec)) break;
    const std::int64_t slices = std::clamp<std::int64_t>(halves * target.units / 2 / channel_blocks, 1, most_slices);
    const std::int64_t rows = ceil_div(row_count(conv, spec), slices);
    heights.insert({rows, rows < height ? ceil_div(height, height / rows) : round_up(rows, height)});
  }
  return heights;
}

/// A config applied to a problem.
struct Launch {
  GroupedGradientSpec spec;
  std::int64_t block_rows;
  std::int64_t channel_blocks;
  Slices slices;

  Launch(const plugin::Conv& conv, const Config& config) : spec(spec_of(conv)), block_rows(config.integer("rows")) {
    configure(spec, config);
    channel_blocks = ceil_div(conv.y.shape[1], spec.block_out());
    slices = {weight_count(conv), static_cast<int>(ceil_div(row_count(conv, spec), block_rows)),
              GroupedGradientSpec::sum_width};
  }

  std::int64_t blocks() const { return channel_blocks * slices.count; }
};

Line line_of(const Tensor& tensor, std::int64_t pitch, std::int64_t left) {
  const auto size = [&](int dim) { return static_cast<int>(tensor.shape[dim]); };
  return {nullptr, strides_of(tensor), Divisor(pitch), size(0), size(1), size(2), size(3), static_cast<int>(left)};
}

class GradientKernel final : public plugin::Kernel {
 public:
  GradientKernel(const Target& target, const plugin::Conv& conv, const Launch& launch,
                 const std::shared_ptr<const Module>& module)
      : conv_(conv),
        params_{.x = line_of(conv.x, image_pitch(conv) * conv.stride[1], conv.padding[1]),
                .dy = line_of(conv.y, image_pitch(conv), 0),
                .top = static_cast<int>(conv.padding[0]),
                .dw = nullptr,
                .dw_strides = strides_of(conv.w),
                .slices = launch.slices,
                .channel_blocks = Divisor(launch.channel_blocks),
                .out_height = Divisor(conv.y.shape[2]),
                .tap_weights = Divisor(conv.w.shape[0] * conv.w.shape[1]),
                .rows = static_cast<int>(row_count(conv, launch.spec)),
                .block_rows = static_cast<int>(launch.block_rows)},
        correlate_(module, target, "correlate",
                   evenly_spread(target, {launch.blocks(), launch.spec.threads(), launch.spec.shared_bytes()})),
        add_up_(module, target, "add_up", {launch.slices.blocks(), Slices::threads, launch.slices.shared_bytes()}) {}

  std::size_t workspace_bytes() const override { return params_.slices.bytes(); }

  void run(const Arguments& arguments) const override {
    GroupedGradientParams params = params_;
    params.x.data = conv_.x.address(arguments);
    params.dy.data = conv_.y.address(arguments);
    params.dw = conv_.w.address(arguments);
    params.slices.sums = static_cast<float*>(arguments.workspace);
    correlate_(params, arguments.stream);
    add_up_(params, arguments.stream);
  }

 private:
  plugin::Conv conv_;
  GroupedGradientParams params_;
  Launcher correlate_;
  Launcher add_up_;
};

class GroupedGradient final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& target, const plugin::Problem& problem) const override {
    const plugin::Conv conv = with_rows(problem);
    if (std::string reason = refusal_of_images(target, conv); !reason.empty()) return reason;
    if (std::string reason = refusal_of_groups(conv); !reason.empty()) return reason;
    if (4 * weight_count(conv) > most_workspace_bytes)
      return fmt::format("takes at most {} weights, got {}", most_workspace_bytes / 4, weight_count(conv));
    const GroupedGradientSpec spec = spec_of(conv);
    if (spec.registers() > most_registers) return "needs a filter that fits the registers";
    const double line = real(conv.y.shape[0] + 1) * real(image_pitch(conv));
    if (line > 0x1p28 || (line / 16 + 1) * real(conv.y.shape[2] + spec.open_rows()) > 0x1p29)
      return "needs fewer columns and rows than 31 bits can count";
    return {};
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& problem) const override {
    const plugin::Conv conv = with_rows(problem);
    std::vector<Config> configs;
    GroupedGradientSpec spec = spec_of(conv);
    for (const int warp_out : {8, 16}) {
      spec.warp_out = warp_out;
      if (spec.unit_out() % warp_out != 0) continue;
      for (const int warps : warp_counts(conv, spec)) {
        for (const int columns : {16, 32, 64}) {
          for (const int stages : {3, 4, 8}) {
            std::tie(spec.warps, spec.columns, spec.stages) = std::tuple(warps, columns, stages);
            for (const std::int64_t rows : block_heights(target, conv, spec)) configs.push_back(config_of(spec, rows));
          }
        }
      }
    }
    return configs;
  }

  // In cycles: a multiprocessor must do all its warps' work, in tensor cores, shared memory or instruction issue, and
  // take in their rows; each block must walk its own rows in sequence. Then the partial sums cross L2 twice.
  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const plugin::Conv conv = with_rows(problem);
    const Launch launch(conv, config);
    const GroupedGradientSpec& spec = launch.spec;
    const GroupedGradientCosts& costs = grouped_gradient_costs;
    const double blocks = real(ceil_div(launch.blocks(), target.units));
    const double rounds = std::ceil(blocks / std::max(resident_blocks(target, spec), 1));
    const std::int64_t height = conv.y.shape[2];
    const bool ragged = launch.block_rows % height != 0 && height % launch.block_rows != 0;
    const double pieces = real(ceil_div(launch.block_rows, height) + (ragged ? 1 : 0));
    const double rows = real(launch.block_rows);
    const double steps = rows + pieces * (spec.open_rows() - 1);
    const double loaded = std::min(steps, pieces * real(conv.x.shape[2]) / spec.stride.rows);
    const double products = spec.fragments() * spec.sum_registers() / 4.0;
    const double matrices = spec.fragments() * (4.0 * spec.slice_pairs() * spec.stride.rows + 2 * spec.octets());
    const double overhead =
        costs.step + costs.load * spec.loads() + 2 * spec.open_rows() * spec.fragments() * spec.octets();
    const double work =
        std::max(costs.product * products, costs.matrix * matrices + spec.stage_bytes() / 32.0 / spec.warps);
    const double busy = blocks * spec.warps / 4 * (steps * overhead + loaded * work) * barrier_cost(blocks / rounds);
    const double turn =
        std::max(costs.turn + 2 * overhead + costs.alone * work, costs.load_latency / (spec.stages - 1));
    const double chain = rounds * (costs.start + steps * turn + costs.piece * pieces);
    const double intake =
        blocks * (loaded * spec.staging().bytes() + rows * spec.dy_staging().bytes()) / costs.intake_bytes;
    const double partials =
        blocks * real(launch.slices.outputs) * 4 / real(launch.channel_blocks) / costs.written_bytes +
        real(launch.slices.bytes()) / target.units / costs.summed_bytes;
    const bool whole_lines = launch.channel_blocks == 1 || spec.staging().pixel_bytes() % 128 == 0;
    const double memory_us = 1e6 * tensor_bytes(contraction_of(problem)) / target.bandwidth *
                             (whole_lines ? costs.whole_lines : costs.part_lines);
    const double cycle_us = 1e6 / target.clock_hz;
    return {
        .us = costs.launch_us + smooth_max(smooth_max(busy, chain, intake) * cycle_us, memory_us) + partials * cycle_us,
        .workspace_bytes = static_cast<std::size_t>(launch.slices.bytes()),
        .tuned_only = spec.stages != (spec.stride.rows == 1 ? 4 : 3) || (spec.stride.columns > 1 && spec.columns > 32)};
  }

 private:
  std::string spec(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    const GroupedGradientSpec spec = Launch(with_rows(problem), config).spec;
    return "GroupedGradientSpec" + braced(StripSpec(spec), spec.out);
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const plugin::Conv conv = with_rows(problem);
    return std::make_unique<GradientKernel>(target, conv, Launch(conv, config), module);
  }
};

}  // namespace
}  // namespace grouped_gradient

std::unique_ptr<plugin::Family> make_grouped_gradient(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{
      .name = "grouped_gradient",
      .summary = "weight gradients of depthwise and small groups on tensor cores, from sm_80 on",
      .operations = "conv_backward_weight",
      .priority = 60};
  return std::make_unique<grouped_gradient::GroupedGradient>(runtime, description);
}

}  // namespace strop::gpu
