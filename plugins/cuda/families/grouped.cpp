#include "cuda/kernels/grouped.hpp"

#include <fmt/format.h>

#include <set>

#include "cuda/families/direct.hpp"
#include "cuda/targets.hpp"

namespace strop::cuda {
namespace {

constexpr int most_registers = 208;

Extent extent_of(const Dims& values) { return {static_cast<int>(values.end()[-2]), static_cast<int>(values.back())}; }

/// With the smallest tile.
GroupedSpec spec_of(const plugin::Conv& conv) {
  GroupedSpec spec{.input = conv.x.dtype,
                   .filter = extent_of(conv.w.shape),
                   .stride = extent_of(conv.stride),
                   .dilation = extent_of(conv.dilation),
                   .group_in = static_cast<int>(conv.w.shape[1]),
                   .group_out = static_cast<int>(conv.w.shape[0] / conv.groups),
                   .warp_out = 8,
                   .warps = 0,
                   .columns = 16,
                   .stages = 0,
                   .prepared = conv.w.constant,
                   .epilogue = epilogue_spec(conv.epilogue, conv.y)};
  spec.warps = spec.unit_out() / 8;
  spec.stages = round_up(3, spec.open_rows());
  return spec;
}

/// How far apart the images' outputs stand in the line: their padding may overlap, but not their pixels.
std::int64_t image_pitch(const plugin::Conv& conv) {
  const std::int64_t padded = conv.x.shape[3] + std::max(conv.padding[1], conv.padding_after[1]);
  return std::max(conv.y.shape[3], ceil_div(padded, conv.stride[1]));
}

/// A config applied to a problem.
struct Launch {
  GroupedSpec spec;
  std::int64_t channel_blocks;
  std::int64_t line_tiles;
  std::int64_t strip_rows;
  std::int64_t strips;

  Launch(const plugin::Conv& conv, const Config& config) : spec(spec_of(conv)), strip_rows(config.integer("rows")) {
    spec.warp_out = integer(config, "warp_out");
    spec.warps = integer(config, "warps");
    spec.columns = integer(config, "columns");
    spec.stages = integer(config, "stages");
    channel_blocks = ceil_div(conv.y.shape[1], spec.block_out());
    line_tiles = ceil_div((conv.y.shape[0] - 1) * image_pitch(conv) + conv.y.shape[3], spec.columns);
    strips = ceil_div(conv.y.shape[2], strip_rows);
  }

  std::int64_t blocks() const { return channel_blocks * line_tiles * strips; }
};

/// Numbers of warps that cover whole units, and that waste little of the last block of channels.
std::vector<int> warp_counts(const plugin::Conv& conv, const GroupedSpec& spec) {
  const int per_unit = spec.unit_out() / spec.warp_out;
  const std::int64_t shares = conv.y.shape[1] / spec.warp_out;
  std::vector<int> counts;
  for (const int warps : {12, 8, 6, 4, 2}) {
    const int whole = round_up(warps, per_unit);
    if (whole <= 12 && (warps > 2 || shares <= 4) && 16 * round_up(shares, whole) <= 17 * shares &&
        std::ranges::count(counts, whole) == 0)
      counts.push_back(whole);
  }
  if (counts.empty())
    counts.push_back(static_cast<int>(std::min<std::int64_t>(shares, std::max(4 / per_unit, 1) * i64{per_unit})));
  return counts;
}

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

  plugin::Description description() const override {
    return {
        .name = "cuda_grouped",
        .summary = "depthwise and small groups on tensor cores, from sm_80 on; streams rows past weights in registers",
        .platform = "cuda",
        .operations = "conv",
        .priority = 60};
  }

  std::string refusal(const Target& target, const plugin::Problem& problem) const override {
    const plugin::Conv conv = planar(problem);
    if (std::string reason = refusal_of_direct(target, conv); !reason.empty()) return reason;
    if (channel_width(conv.x, 8) != 8 || channel_width(conv.y, 8) != 8) {
      return fmt::format("needs x and y aligned, with their channels last and in multiples of 8, got {} and {}",
                         conv.x.shape[1], conv.y.shape[1]);
    }
    if (conv.epilogue.addend && channel_width(*conv.epilogue.addend, 2) != 2)
      return "needs the residual's channels last, in aligned pairs";
    const std::int64_t channels = conv.w.shape[1];
    const std::int64_t filters = conv.w.shape[0] / conv.groups;
    if (channels > 64 || (8 % channels != 0 && channels % 8 != 0)) {
      return fmt::format("needs 1, 2, 4 or a multiple of 8 channels in a group, up to 64, got {}", channels);
    }
    const GroupedSpec spec = spec_of(conv);
    if (spec.unit_out() % 8 != 0 || spec.unit_out() > 64) {
      return fmt::format("needs {} channels to make a multiple of 8 outputs, up to 64, but a group has {}",
                         spec.unit_in(), filters);
    }
    if (spec.registers() > most_registers || std::max(spec.stride.rows, spec.stride.columns) > 4 ||
        spec.columns_in() > 96) {
      return "needs a filter that fits the registers, and strides of at most 4";
    }
    const double line = real(conv.y.shape[0] + 1) * real(image_pitch(conv));
    if (line > 0x1p28 || line * real(conv.y.shape[1]) * real(std::min<std::int64_t>(conv.y.shape[2], 128)) > 0x1p37) {
      return "needs fewer columns and tiles than 31 bits can count";
    }
    return {};
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& problem) const override {
    const plugin::Conv conv = planar(problem);
    std::vector<Config> configs;
    GroupedSpec spec = spec_of(conv);
    const auto add_strips = [&] {
      if (spec.registers() > most_registers || spec.resident_blocks() == 0 || spec.shared_bytes() > target.shared_bytes)
        return;
      for (const std::int64_t rows : strip_heights(conv.y.shape[2])) {
        configs.push_back({{"columns", spec.columns},
                           {"rows", rows},
                           {"warps", spec.warps},
                           {"warp_out", spec.warp_out},
                           {"stages", spec.stages}});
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
    const plugin::Conv conv = planar(problem);
    const Launch launch(conv, config);
    const GroupedSpec& spec = launch.spec;
    const double blocks = real(ceil_div(launch.blocks(), target.units));
    const double room =
        real(std::min<std::int64_t>(spec.resident_blocks(), target.shared_bytes / (spec.shared_bytes() + 1024)));
    const double rounds = std::ceil(blocks / std::max(room, 1.0));
    const double steps = real(launch.strip_rows + spec.open_rows() - 1);
    const double loaded = std::min(steps, real(conv.x.shape[2]) / spec.stride.rows);
    const double fragments = spec.columns / 16.0;
    const double tensor = 1.6 * fragments * spec.weight_registers();
    const double issue = 8.5 * fragments * (spec.slices() * spec.stride.rows + spec.warp_out);
    const double busy = blocks * spec.warps / 4 * (steps * issue + loaded * tensor);
    const double chain = rounds * (1330 + steps * std::max(1.8 * (tensor + issue), 1120.0 / (spec.stages - 1)));
    const double intake = blocks * (loaded * spec.stage_bytes() + spec.warps * spec.weight_registers() * 128) / 20;
    const bool whole_lines = launch.channel_blocks == 1 || spec.pixel_bytes() % 128 == 0;
    const double memory_us =
        1e6 * tensor_bytes(contraction_of(problem)) / target.bandwidth * (whole_lines ? 1.04 : 1.14);
    return {.us = 1.8 + 0.05 * rounds + smooth_max(1e6 * smooth_max(busy, chain, intake) / target.clock_hz, memory_us),
            .traits = {.spreads_nonfinite = spec.group_in < 8},
            .tuned_only = spec.columns > 32 || spec.stages > round_up(4, spec.open_rows())};
  }

 private:
  std::string spec(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    const GroupedSpec spec = Launch(planar(problem), config).spec;
    return fmt::format(
        "GroupedSpec{{.input = {}, .filter = {{{}, {}}}, .stride = {{{}, {}}}, .dilation = {{{}, {}}}, .group_in = {}, "
        ".group_out = {}, .warp_out = {}, .warps = {}, .columns = {}, .stages = {}, .prepared = {}, .epilogue = {}}}",
        name_of(spec.input), spec.filter.rows, spec.filter.columns, spec.stride.rows, spec.stride.columns,
        spec.dilation.rows, spec.dilation.columns, spec.group_in, spec.group_out, spec.warp_out, spec.warps,
        spec.columns, spec.stages, spec.prepared, to_source(spec.epilogue));
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const plugin::Conv conv = planar(problem);
    const Launch launch(conv, config);
    const GroupedSpec& spec = launch.spec;
    const GroupedParams params{direct_params(conv),        Divisor(image_pitch(conv) * spec.stride.columns),
                               Divisor(image_pitch(conv)), Divisor(launch.channel_blocks),
                               Divisor(launch.strips),     static_cast<int>(launch.strip_rows)};
    return std::make_unique<DirectKernel<GroupedParams>>(
        target, conv, params, Grid{launch.blocks(), spec.threads(), spec.shared_bytes()},
        launch.channel_blocks * spec.warps, spec.weight_registers(), module);
  }
};

}  // namespace

std::unique_ptr<plugin::Family> make_grouped(const std::shared_ptr<Runtime>& runtime) {
  return std::make_unique<Grouped>(runtime, "grouped");
}

}  // namespace strop::cuda
