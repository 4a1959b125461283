#include "gpu/channelwise/spec.hpp"

#include <numeric>
#include <set>

#include "gpu/shared/direct.hpp"

namespace strop::gpu {
namespace channelwise {
namespace {

using plugin::Direction;

constexpr int most_group_channels = 32;
constexpr int most_taps = 64;
constexpr int most_reach = 128;
constexpr int most_stride = 8;
constexpr std::int64_t most_workspace_bytes = 32 << 20;

int most_registers(const ChannelwiseSpec& spec) { return spec.threads() <= 256 ? 184 : 104; }

const Operand& in_of(const plugin::Conv& conv) { return conv.direction == Direction::data ? conv.y : conv.x; }
const Operand& out_of(const plugin::Conv& conv) { return conv.direction == Direction::data ? conv.x : conv.y; }

std::int64_t weight_count(const plugin::Conv& conv) {
  return conv.w.shape[0] * conv.w.shape[1] * conv.w.shape[2] * conv.w.shape[3] * conv.w.shape[4];
}

/// With the widest vectors that suit the groups and leave a filter row's weights few enough registers.
ChannelwiseSpec spec_of(const plugin::Conv& conv, int run) {
  const auto taps = [&](int dim) {
    return Taps{static_cast<int>(conv.w.shape[2 + dim]), static_cast<int>(conv.stride[dim]),
                static_cast<int>(conv.dilation[dim])};
  };
  const bool transposed = conv.direction == Direction::data;
  const std::int64_t channels = out_of(conv).shape[1];
  ChannelwiseSpec spec{.pass = transposed                            ? Pass::transposed
                               : conv.direction == Direction::weight ? Pass::gradient
                                                                     : Pass::forward,
                       .in = in_of(conv).dtype,
                       .weights = conv.w.dtype,
                       .epilogue = epilogue_spec(conv.epilogue, out_of(conv)),
                       .volume = conv.x.shape[2] * conv.w.shape[2] * conv.y.shape[2] > 1 || conv.padding[0] != 0,
                       .planes = taps(0),
                       .rows = taps(1),
                       .columns = taps(2),
                       .phase = transposed ? static_cast<int>(conv.padding[2] % conv.stride[2]) : 0,
                       .group_in = static_cast<int>(in_of(conv).shape[1] / conv.groups),
                       .group_out = static_cast<int>(channels / conv.groups),
                       .width = static_cast<int>(std::gcd(channels, 4)),
                       .depth = 1,
                       .run = transposed ? round_up(run, conv.stride[2]) : run};
  for (;; spec.width /= 2) {
    spec.depth = std::gcd(spec.group_in, 4);
    while (spec.depth > 1 && spec.columns.count * spec.depth * spec.width > 48) spec.depth /= 2;
    const bool within_group = spec.group_out % spec.width == 0;
    const bool whole_groups = spec.width % spec.group_out == 0 && spec.steps() == 1 && spec.in_width() <= 4;
    if (spec.width == 1 || ((within_group || whole_groups) && spec.columns.count * spec.width <= 48)) return spec;
  }
}

/// A config applied to a problem.
struct Launch {
  ChannelwiseSpec spec;
  std::int64_t row_runs;
  std::int64_t runs;
  std::int64_t lanes = ChannelwiseSpec::lanes;
  std::int64_t chunks;
  Slices slices;

  Launch(const plugin::Conv& conv, int run, int slice_count) : spec(spec_of(conv, run)) {
    const Dims& shape = out_of(conv).shape;
    const std::int64_t vectors = shape[1] / spec.width;
    row_runs = ceil_div(shape[4], spec.run);
    runs = shape[0] * shape[2] * shape[3] * row_runs;
    if (!is_gradient() && vectors % lanes != 0) lanes = vectors;
    chunks = ceil_div(vectors * (is_gradient() ? spec.steps() : 1), lanes);
    slices = {weight_count(conv), slice_count, spec.width};
  }

  Launch(const plugin::Conv& conv, const Config& config)
      : Launch(conv, integer(config, "run"), integer(config, "slices")) {}

  bool is_gradient() const { return spec.pass == Pass::gradient; }
  std::int64_t slice_runs() const { return ceil_div(runs, slices.count); }
  std::int64_t blocks() const {
    return is_gradient() ? chunks * slices.count : ceil_div(runs * chunks * lanes, spec.threads());
  }
};

/// Those that give each multiprocessor a whole number of blocks, as far as the runs and the workspace allow.
std::set<int> slice_counts(const Target& target, const Launch& whole) {
  if (!whole.is_gradient()) return {1};
  const std::int64_t most =
      std::min<std::int64_t>(most_workspace_bytes / whole.slices.bytes(), ceil_div(whole.runs, whole.spec.walkers()));
  std::set<int> counts;
  for (const int blocks : {1, 2, 4, 8, 16})
    counts.insert(static_cast<int>(std::clamp<std::int64_t>(blocks * target.units / whole.chunks, 1, most)));
  return counts;
}

Image image_of(const Tensor& tensor) {
  const auto size = [&](int dim) { return static_cast<int>(tensor.shape[dim]); };
  return {nullptr, strides_of(tensor), size(1), size(2), size(3), size(4)};
}

class ChannelwiseKernel final : public plugin::Kernel {
 public:
  ChannelwiseKernel(const Target& target, const plugin::Conv& conv, const Launch& launch,
                    const std::shared_ptr<const Module>& module)
      : conv_(conv),
        gradient_(launch.is_gradient()),
        constant_(!gradient_ && conv.w.constant),
        params_{.in = image_of(in_of(conv)),
                .out = image_of(out_of(conv)),
                .front = static_cast<int>(conv.padding[0]),
                .top = static_cast<int>(conv.padding[1]),
                .left = static_cast<int>(conv.padding[2]),
                .weights = nullptr,
                .weight_strides = strides_of(conv.w),
                .arranged = nullptr,
                .weight_count = static_cast<int>(weight_count(conv)),
                .epilogue = {},
                .addend_strides = conv.epilogue.addend ? strides_of(*conv.epilogue.addend) : ImageStrides{},
                .channels = Divisor(out_of(conv).shape[1]),
                .planes = Divisor(out_of(conv).shape[2]),
                .height = Divisor(out_of(conv).shape[3]),
                .row_runs = Divisor(launch.row_runs),
                .lanes = Divisor(launch.lanes),
                .chunks = Divisor(launch.chunks),
                .runs = static_cast<int>(launch.runs),
                .slice_runs = static_cast<int>(launch.slice_runs()),
                .slices = launch.slices},
        over_pixels_(module, target, gradient_ ? "correlate" : "convolve",
                     evenly_spread(target, {launch.blocks(), launch.spec.threads(), launch.spec.shared_bytes()})),
        over_weights_(module, target, gradient_ ? "add_up" : "arrange",
                      gradient_ ? grid_of(launch.slices)
                                : Grid{ceil_div(weight_count(conv), launch.spec.threads()), launch.spec.threads()}) {}

  // Arranged weights are as large as one slice.
  std::size_t workspace_bytes() const override { return constant_ ? 0 : params_.slices.bytes(); }
  std::size_t prepared_bytes() const override { return constant_ ? params_.slices.bytes() : 0; }

  void prepare(const Arguments& arguments) const override { over_weights_(bound(arguments), arguments.stream); }

  void run(const Arguments& arguments) const override {
    const ChannelwiseParams params = bound(arguments);
    if (!gradient_ && !constant_) over_weights_(params, arguments.stream);
    over_pixels_(params, arguments.stream);
    if (gradient_) over_weights_(params, arguments.stream);
  }

 private:
  ChannelwiseParams bound(const Arguments& arguments) const {
    ChannelwiseParams params = params_;
    params.in.data = in_of(conv_).address(arguments);
    params.out.data = out_of(conv_).address(arguments);
    params.weights = conv_.w.address(arguments);
    params.arranged = params.slices.sums = static_cast<float*>(constant_ ? arguments.prepared : arguments.workspace);
    params.epilogue = epilogue_params(conv_.epilogue, out_of(conv_), arguments);
    return params;
  }

  plugin::Conv conv_;
  bool gradient_;
  bool constant_;
  ChannelwiseParams params_;
  Launcher over_pixels_;
  Launcher over_weights_;
};

std::string refusal_of_shapes(const plugin::Conv& conv) {
  if (conv.groups == 1) return "needs more than one group";
  if (std::string reason = refusal_of_sizes(conv); !reason.empty()) return reason;
  if (const auto channels = std::max(conv.x.shape[1], conv.y.shape[1]) / conv.groups; channels > most_group_channels)
    return fmt::format("needs at most {} channels in a group, got {}", most_group_channels, channels);
  if (const auto taps = std::max(conv.w.shape[2] * conv.w.shape[3], conv.w.shape[4]); taps > most_taps)
    return fmt::format("needs a filter of at most {0} rows of {0} taps, got {1}", most_taps, taps);
  if (const auto reach = (conv.w.shape[4] - 1) * conv.dilation[2]; reach > most_reach)
    return fmt::format("needs a filter row's taps within {} pixels, got {}", most_reach, reach);
  if (conv.stride[2] > most_stride)
    return fmt::format("needs a stride of at most {} along a row, got {}", most_stride, conv.stride[2]);
  if (4 * weight_count(conv) > most_workspace_bytes)
    return fmt::format("takes at most {} weights, got {}", most_workspace_bytes / 4, weight_count(conv));
  const Dims& shape = out_of(conv).shape;
  if (real(shape[0] * shape[1] / spec_of(conv, 1).width) * real(shape[2]) * real(shape[3] * ceil_div(shape[4], 2)) >
      0x1p30)
    return "needs fewer threads than 31 bits can count";
  return {};
}

class Channelwise final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& problem) const override {
    const plugin::Conv conv = with_rank(problem, 3);
    if (std::string reason = refusal_of_shapes(conv); !reason.empty()) return reason;
    const ChannelwiseSpec spec = spec_of(conv, 1);
    const auto suits = [](const Operand& image, int width) {
      return image.strides[1] == 1 && channel_width(image, width) == width;
    };
    if (suits(in_of(conv), spec.in_width()) && suits(out_of(conv), spec.width) &&
        suits(conv.epilogue.addend.value_or(out_of(conv)), spec.width)) {
      return {};
    }
    return "needs aligned images with their channels last";
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& problem) const override {
    const plugin::Conv conv = with_rank(problem, 3);
    std::vector<Config> configs;
    int last_run = 0;
    for (const int run : {2, 4, 7, 8}) {
      const Launch whole(conv, run, 1);
      if (whole.spec.run == last_run || (last_run != 0 && whole.spec.registers() > most_registers(whole.spec)))
        continue;
      last_run = whole.spec.run;
      for (const int slices : slice_counts(target, whole)) configs.push_back({{"run", last_run}, {"slices", slices}});
    }
    return configs;
  }

  // In cycles: a multiprocessor must issue its warps' instructions and pass their loads through L1, and each thread
  // must wait for its windows one after the other. A load's slots include its guard, its address and its stalls.
  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const plugin::Conv conv = with_rank(problem, 3);
    const Launch launch(conv, config);
    const ChannelwiseSpec& spec = launch.spec;
    const bool gradient = launch.is_gradient();
    const bool prepared = !gradient && conv.w.constant;
    const double blocks = real(ceil_div(launch.blocks(), target.units));
    const double windows =
        gradient ? real(ceil_div(launch.slice_runs(), spec.walkers())) : spec.filter_rows() * spec.steps();
    const double terms = spec.columns.count * spec.depth;
    const double products = terms * spec.width * spec.run / (spec.pass == Pass::transposed ? spec.columns.stride : 1);
    const double vectors = gradient ? spec.run : terms;
    const double slots = windows * (products + 28 * spec.loads() + vectors) +
                         (gradient ? 30 * terms * spec.walkers() : 18 * spec.run * spec.width);
    const double warps = blocks * spec.threads() / warp_size;
    const double issue = warps * slots / 4 * (256 * target.units * target.clock_hz / target.flops_f32);
    const double lines = warps * windows * (spec.loads() * spec.in_width() + vectors * spec.width);
    const double chain =
        std::ceil(blocks / spec.resident_blocks()) * (400 + (gradient ? 2400 * windows : 0) + 2.2 * slots);
    const double memory_us = 1e6 * tensor_bytes(deepest_phase(problem)) / target.bandwidth;
    const double weights_us = prepared ? 0 : 1.5 + 1e6 * real(launch.slices.bytes()) / target.bandwidth;
    return {.us = 2.2 + smooth_max(smooth_max(issue, lines, chain) / target.clock_hz * 1e6, memory_us) + weights_us,
            .workspace_bytes = prepared ? 0 : static_cast<std::size_t>(launch.slices.bytes())};
  }

 private:
  std::string spec(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    return "ChannelwiseSpec" + initialiser(spec_of(with_rank(problem, 3), integer(config, "run")));
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const plugin::Conv conv = with_rank(problem, 3);
    return std::make_unique<ChannelwiseKernel>(target, conv, Launch(conv, config), module);
  }
};

}  // namespace
}  // namespace channelwise

std::unique_ptr<plugin::Family> make_channelwise(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{.name = "channelwise",
                                        .summary = "depthwise and small groups in true f32 on the ordinary cores",
                                        .operations = "conv,conv_transpose,conv_backward_data,conv_backward_weight",
                                        .priority = 30,
                                        .understands = "program"};
  return std::make_unique<channelwise::Channelwise>(runtime, description);
}

}  // namespace strop::gpu
