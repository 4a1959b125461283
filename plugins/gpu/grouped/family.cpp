#include "gpu/grouped/spec.hpp"

#include <set>

#include "gpu/shared/strip.hpp"

namespace strop::gpu {
namespace grouped {

/// In cycles unless their names say otherwise.
struct GroupedCosts {
  double product, issue, step, gathered_register;  ///< Of a warp.
  double start, alone, load_latency;               ///< Of a block by itself.
  double barrier, intake_bytes;                    ///< Of a multiprocessor.
  double whole_lines, part_lines;                  ///< Factors on the memory's time.
  double launch_us, round_us;
};

STROP_FITTED(GroupedCosts, grouped_costs){.product = 2.25,
                                          .issue = 7.64,
                                          .step = 10.6,
                                          .gathered_register = 7.63,
                                          .start = 424,
                                          .alone = 1.34,
                                          .load_latency = 1750,
                                          .barrier = 0.407,
                                          .intake_bytes = 19.8,
                                          .whole_lines = 0.853,
                                          .part_lines = 1.24,
                                          .launch_us = 0.793,
                                          .round_us = 0.198};

namespace {

constexpr int most_registers = 208;

/// Any of the family's problems as forward convolutions, one for each phase.
struct Forward {
  /// For a transposed problem x and y have changed places. Then y has the extents of the largest phase and w those of
  /// the phase with the most taps, and their strides lead from one of a phase's pixels or taps to the next.
  plugin::Conv conv;
  std::array<std::vector<GroupedPhase>, 2> phases;
  std::int64_t pitch = 0;

  explicit Forward(plugin::Conv given) : conv(std::move(given)) {
    if (conv.direction == plugin::Direction::forward) {
      pitch = image_pitch(conv);
      return;
    }
    const std::array along{phases_along(conv, 0), phases_along(conv, 1)};
    std::swap(conv.x, conv.y);
    conv.w.shape[1] = conv.x.shape[1] / conv.groups;
    conv.w.shape[0] = conv.y.shape[1];
    for (const std::size_t index : {0, 1}) split(index, along.at(index));

    // What a phase reads beyond the pitch must be the next image's padding.
    const std::int64_t halo = (conv.w.shape[3] - 1) * conv.dilation[1];
    for (const Phase& phase : along[1]) {
      pitch = std::max({pitch, phase.pixels, phase.padding + conv.x.shape[3],
                        phase.pixels + halo - std::max<std::int64_t>(phase.padding, 0)});
    }
  }

  explicit Forward(const plugin::Problem& problem) : Forward(with_rows(problem)) {}

  /// With the smallest tile.
  GroupedSpec spec() const {
    const auto count = [this](int index) { return std::max(static_cast<int>(phases.at(index).size()), 1); };
    GroupedSpec spec{strip_spec(conv),
                     conv.direction == plugin::Direction::data,
                     {count(0), count(1)},
                     conv.w.constant,
                     epilogue_spec(conv.epilogue, conv.y)};
    spec.stages = round_up(3, spec.open_rows());
    return spec;
  }

 private:
  void split(std::size_t index, const std::vector<Phase>& along) {
    const std::size_t dim = index + 2;
    std::optional<Operand>& addend = conv.epilogue.addend;
    std::int64_t taps = 1;
    for (const Phase& phase : along) {
      phases.at(index).push_back({.pixels = static_cast<int>(phase.pixels),
                                  .padding = static_cast<int>(phase.padding),
                                  .taps = static_cast<int>(phase.taps),
                                  .w = phase.first_tap * conv.w.strides[dim],
                                  .addend = addend ? phase.first_pixel * addend->strides[dim] : 0,
                                  .out = phase.first_pixel * conv.y.strides[dim]});
      taps = std::max(taps, phase.taps);
    }
    phases.at(index).resize(conv.stride[index]);  // In a narrow image, some have no pixels.
    conv.w.shape[dim] = taps;
    conv.w.strides[dim] *= along.front().tap_step;
    conv.y.shape[dim] = along.front().pixels;
    conv.y.strides[dim] *= conv.stride[index];
    if (addend) addend->strides[dim] *= conv.stride[index];
    conv.stride[index] = 1;
    conv.dilation[index] = along.front().dilation;
  }
};

/// A config applied to a problem.
struct Launch {
  GroupedSpec spec;
  std::int64_t channel_blocks;
  std::int64_t tiles;
  std::int64_t strip_rows;
  std::int64_t strips;

  Launch(const Forward& forward, const Config& config) : spec(forward.spec()), strip_rows(config.integer("rows")) {
    configure(spec, config);
    channel_blocks = ceil_div(forward.conv.y.shape[1], spec.block_out());
    tiles = line_tiles(forward.conv, forward.pitch, spec);
    strips = ceil_div(forward.conv.y.shape[2], strip_rows);
  }

  std::int64_t blocks() const { return spec.phase_count() * channel_blocks * tiles * strips; }

  GroupedSizes sizes(const Forward& forward) const {
    return {direct_sizes(forward.conv),
            Divisor(forward.pitch * spec.stride.columns),
            Divisor(forward.pitch),
            Divisor(channel_blocks),
            Divisor(strips),
            static_cast<int>(strip_rows)};
  }
};

std::set<int> stage_counts(const GroupedSpec& spec) {
  return {round_up(3, spec.open_rows()), round_up(4, spec.open_rows()), round_up(6, spec.open_rows())};
}

/// Heights that divide the image evenly.
std::set<std::int64_t> strip_heights(std::int64_t rows) {
  std::set<std::int64_t> heights;
  for (const int strips : {1, 2, 3, 4, 5, 6, 7, 8, 10, 14, 20, 28, 56, 128}) heights.insert(ceil_div(rows, strips));
  return heights;
}

class Grouped final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& target, const plugin::Problem& problem) const override {
    const plugin::Conv given = with_rows(problem);
    if (std::string reason = refusal_of_images(target, given); !reason.empty()) return reason;
    double reach = 0;
    for (std::size_t dim = 0; dim < 4; ++dim)
      reach += real(given.w.shape[dim] - 1) * std::abs(real(given.w.strides[dim]));
    if (reach >= 0x1p31) return "needs the weights within 2^31 elements of each other";
    const Forward forward(given);
    const plugin::Conv& conv = forward.conv;
    if (std::string reason = refusal_of_direct(target, conv); !reason.empty()) return reason;
    if (conv.epilogue.addend && channel_width(*given.epilogue.addend, 2) != 2)
      return "needs the residual's channels last, in aligned pairs";
    if (std::string reason = refusal_of_groups(conv); !reason.empty()) return reason;
    const GroupedSpec spec = forward.spec();
    if (spec.registers() > most_registers) return "needs a filter that fits the registers";
    const double line = real(conv.y.shape[0] + 1) * real(forward.pitch);
    const double strips = real(spec.phase_count() * std::min<std::int64_t>(conv.y.shape[2], 128));
    if (line > 0x1p28 || line * real(conv.y.shape[1]) * strips > 0x1p37) {
      return "needs fewer columns and tiles than 31 bits can count";
    }
    return {};
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& problem) const override {
    const Forward forward(problem);
    const plugin::Conv& conv = forward.conv;
    std::vector<Config> configs;
    GroupedSpec spec = forward.spec();
    const auto add_strips = [&] {
      if (spec.registers() > most_registers || spec.resident_blocks() == 0 || spec.shared_bytes() > target.shared_bytes)
        return;
      for (const std::int64_t rows : strip_heights(conv.y.shape[2])) {
        configs.push_back(config_of(spec, rows));
      }
    };
    for (const int warp_out : {8, 16}) {
      spec.warp_out = warp_out;
      if (spec.unit_out() % warp_out != 0) continue;
      for (const int warps : warp_counts(conv, spec)) {
        for (const int columns : {16, 32, 48, 64}) {
          for (const int stages : stage_counts(spec)) {
            std::tie(spec.warps, spec.columns, spec.stages) = std::tuple(warps, columns, stages);
            add_strips();
          }
        }
      }
    }
    return configs;
  }

  // In cycles, with constants fitted to sweeps on an H100: a multiprocessor must issue all its warps' instructions and
  // take in their rows, and each block must walk its own rows in sequence.
  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const Forward forward(problem);
    const plugin::Conv& conv = forward.conv;
    const Launch launch(forward, config);
    const GroupedSpec& spec = launch.spec;
    const GroupedCosts& costs = grouped_costs;
    const double blocks = real(ceil_div(launch.blocks(), target.units));
    const double room =
        real(std::min<std::int64_t>(spec.resident_blocks(), target.shared_bytes / (spec.shared_bytes() + 1024)));
    const double rounds = std::ceil(blocks / std::max(room, 1.0));
    const double steps = real(launch.strip_rows + spec.open_rows() - 1);
    const double loaded = std::min(steps, real(conv.x.shape[2]) / spec.stride.rows);
    const double fragments = spec.columns / 16.0;
    const double tensor = costs.product * fragments * spec.weight_registers();
    const double issue = costs.step + costs.issue * fragments * (spec.slices() * spec.stride.rows + spec.warp_out);
    const double gather =
        spec.prepared ? 0 : costs.gathered_register * spec.weight_registers() * std::min(spec.group_in, 2);
    const double busy =
        blocks * spec.warps / 4 * (steps * issue + loaded * tensor + gather) * (0.9 + costs.barrier * rounds / blocks);
    const double chain = rounds * (costs.start + steps * std::max(costs.alone * (tensor + issue),
                                                                  costs.load_latency / (spec.stages - 1)));
    const double intake =
        blocks * (loaded * spec.staging().bytes() + spec.warps * spec.weight_registers() * 128) / costs.intake_bytes;
    const bool whole_lines = launch.channel_blocks == 1 || spec.staging().pixel_bytes() % 128 == 0;
    const double memory_us = 1e6 * tensor_bytes(contraction_of(problem)) / target.bandwidth *
                             (whole_lines ? costs.whole_lines : costs.part_lines);
    return {.us = costs.launch_us + costs.round_us * rounds +
                  smooth_max(1e6 * smooth_max(busy, chain, intake) / target.clock_hz, memory_us),
            .tuned_only = spec.columns > 32 || spec.stages > round_up(4, spec.open_rows()),
            .specialisable = !spec.transposed};
  }

 private:
  std::string spec(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    const GroupedSpec spec = Launch(Forward(problem), config).spec;
    return "GroupedSpec" + braced(StripSpec(spec), spec.transposed, spec.phases, spec.prepared, spec.epilogue);
  }

  Words sizes(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    const Forward forward(problem);
    return words_of(Launch(forward, config).sizes(forward));
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const Forward forward(problem);
    const plugin::Conv& conv = forward.conv;
    const Launch launch(forward, config);
    const GroupedSpec& spec = launch.spec;
    GroupedParams params{{}, launch.sizes(forward)};
    std::ranges::copy(forward.phases[0], params.row_phases);
    std::ranges::copy(forward.phases[1], params.column_phases);
    return std::make_unique<DirectKernel<GroupedParams>>(
        target, conv, params, Grid{launch.blocks(), spec.threads(), spec.shared_bytes()},
        launch.channel_blocks * spec.warps * spec.phase_count(), spec.weight_registers(), module);
  }
};

}  // namespace
}  // namespace grouped

std::unique_ptr<plugin::Family> make_grouped(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{
      .name = "grouped",
      .summary = "depthwise and small groups on tensor cores, from sm_80 on; streams rows past weights in registers",
      .operations = "conv,conv_transpose,conv_backward_data",
      .priority = 60,
      .understands = "program"};
  return std::make_unique<grouped::Grouped>(runtime, description);
}

}  // namespace strop::gpu
