#include "gpu/banded/spec.hpp"

#include "gpu/shared/direct.hpp"

namespace strop::gpu {
namespace banded {
namespace {

constexpr int most_stride = 4;
constexpr int most_reach = 96;
/// A warp's multiplications are all spelt out, and more than these take seconds to compile.
constexpr int most_products = 1400;

/// The problem as a forward convolution. A data gradient of stride 1 is one by the mirrored filter.
struct Forward {
  plugin::Conv conv;
  std::int64_t first_tap = 0;

  explicit Forward(const plugin::Problem& problem) : conv(planar(problem)) {
    if (conv.direction == plugin::Direction::forward) return;
    std::swap(conv.x, conv.y);
    for (const std::size_t dim : {0, 1}) {
      const std::int64_t last = conv.w.shape[dim + 2] - 1;
      first_tap += last * conv.w.strides[dim + 2];
      conv.w.strides[dim + 2] *= -1;
      conv.padding[dim] = last * conv.dilation[dim] - conv.padding[dim];
    }
  }

  /// With the smallest tile.
  BandedSpec spec() const {
    const auto aligned = [](const Tensor& image) {
      return vector_width(image, 16 / size_of(image.dtype),
                          {image.strides[0], image.strides[1], image.strides[2], image.shape[3]});
    };
    const int vector = aligned(conv.x);
    return {.input = conv.x.dtype,
            .filter = extent_of(conv.w.shape),
            .stride = extent_of(conv.stride),
            .dilation = extent_of(conv.dilation),
            .vector = vector,
            .out_vector = aligned(conv.y),
            .lead = static_cast<int>((vector - conv.padding[1] % vector) % vector),
            .fragments = 1,
            .octets = 1,
            .warps = {1, 1},
            .epilogue = epilogue_spec(conv.epilogue, conv.y)};
  }

  /// The output rows from one image to the next. What an image reads beyond them must be the next one's padding.
  std::int64_t pitch() const {
    const std::int64_t top = conv.padding[0];
    const std::int64_t read = (conv.y.shape[2] - 1) * conv.stride[0] + (conv.w.shape[2] - 1) * conv.dilation[0] + 1;
    const std::int64_t rows = std::max(top + conv.x.shape[2], read - std::max<std::int64_t>(top, 0));
    return std::max(conv.y.shape[2], ceil_div(rows, conv.stride[0]));
  }

  std::int64_t stack_rows() const { return (conv.y.shape[0] - 1) * pitch() + conv.y.shape[2]; }
};

/// A config applied to a problem.
struct Launch {
  BandedSpec spec;
  std::int64_t tiles_across;
  std::int64_t blocks;

  Launch(const Forward& forward, const Config& config) : spec(forward.spec()) {
    spec.fragments = integer(config, "warp_rows") / 16;
    spec.octets = integer(config, "warp_columns") / 8;
    spec.warps = {integer(config, "warps_m"), integer(config, "warps_n")};
    tiles_across = ceil_div(forward.conv.y.shape[3], spec.tile().columns);
    blocks = tiles_across * forward.conv.y.shape[1] * ceil_div(forward.stack_rows(), spec.tile().rows);
  }
};

/// Of one warp, counted as 16 deep.
int products(const BandedSpec& spec) { return spec.filter.rows * spec.fragments * spec.octets * spec.slices(1) / 2; }

class BandedKernel final : public plugin::Kernel {
 public:
  BandedKernel(const Target& target, const Forward& forward, const Launch& launch, std::shared_ptr<const Module> module)
      : conv_(forward.conv),
        params_{{},
                direct_sizes(conv_),
                static_cast<int>(forward.first_tap),
                Divisor(forward.pitch() * conv_.stride[0]),
                Divisor(forward.pitch()),
                Divisor(launch.tiles_across),
                Divisor(conv_.y.shape[1]),
                Divisor(conv_.y.shape[1] / conv_.groups)},
        convolve_(std::move(module), target, "convolve",
                  evenly_spread(target, {launch.blocks, launch.spec.threads(), launch.spec.shared_bytes()})) {}

  void run(const Arguments& arguments) const override { convolve_(bound(params_, conv_, arguments), arguments.stream); }

 private:
  plugin::Conv conv_;
  BandedParams params_;
  Launcher convolve_;
};

class Banded final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& target, const plugin::Problem& problem) const override {
    const plugin::Conv conv = planar(problem);
    if (std::string reason = refusal_of_direct(target, conv); !reason.empty()) return reason;
    if (conv.spatial_rank() != 2) return "takes one or two spatial dimensions, got 3";
    const bool forward = conv.direction == plugin::Direction::forward;
    if (const std::int64_t channels = std::max(conv.x.shape[1], forward ? 0 : conv.y.shape[1]) / conv.groups;
        channels != 1) {
      return fmt::format("needs one channel in a group, got {}", channels);
    }
    if (const int most = forward ? most_stride : 1; std::ranges::max(conv.stride) > most)
      return fmt::format("needs strides of at most {}, got {}", most, std::ranges::max(conv.stride));
    for (const std::size_t dim : {0, 1}) {
      if (const std::int64_t reach = (conv.w.shape[dim + 2] - 1) * conv.dilation[dim]; reach > most_reach)
        return fmt::format("needs the filter's taps within {} pixels, got {}", most_reach, reach);
    }
    for (const Operand* image : {&conv.x, &conv.y}) {
      if (image->shape[3] != 1 && image->strides[3] != 1) return "needs the rows of x and y contiguous";
    }
    const Forward stack(problem);
    if (const int bytes = stack.spec().shared_bytes(); bytes > target.shared_bytes)
      return fmt::format("needs {} bytes of shared memory for this filter, but has {}", bytes, target.shared_bytes);
    const double rows = real(stack.stack_rows());
    const double tiles = real(conv.y.shape[1] * ceil_div(stack.conv.y.shape[3], 8)) * std::ceil(rows / 16);
    if (rows > 0x1p28 || tiles > 0x1p30 || std::abs(stack.first_tap) >= 1 << 30)
      return "needs fewer rows and tiles than 31 bits can count";
    return {};
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& problem) const override {
    const Forward forward(problem);
    std::vector<Config> configs;
    for (const auto& [warps_m, warps_n] : {Extent{1, 1}, {2, 1}, {4, 1}, {1, 2}, {2, 2}, {1, 4}}) {
      for (const int rows : {16, 32, 64}) {
        for (const int columns : {8, 16, 32, 56, 64}) {
          // A tile is no use if half of it would do.
          if (warps_m * rows / 2 >= std::max<std::int64_t>(forward.stack_rows(), 16) ||
              warps_n * columns / 2 >= std::max<std::int64_t>(forward.conv.y.shape[3], 8) || rows * columns > 2048) {
            continue;
          }
          Config config{{"warp_rows", rows}, {"warp_columns", columns}, {"warps_m", warps_m}, {"warps_n", warps_n}};
          const BandedSpec spec = Launch(forward, config).spec;
          if (products(spec) <= most_products && spec.shared_bytes() <= target.shared_bytes)
            configs.push_back(std::move(config));
        }
      }
    }
    return configs;
  }

  // In cycles: a multiprocessor must issue its warps' instructions, and serve them with its tensor cores and its shared
  // memory; and each block must wait for its input before it does its own work in sequence, which hides little of
  // the traffic.
  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const Launch launch(Forward(problem), config);
    const BandedSpec& spec = launch.spec;
    const double pieces = spec.inputs().rows * spec.inputs().row_bytes / 2.0 / piece_elements(spec.vector);
    const double band_words = spec.filter.rows * spec.band_words();
    const double sums = 4 * spec.fragments * spec.octets;
    const double reads =
        std::min(spec.rows_in(spec.fragments), spec.fragments * spec.filter.rows) * spec.slices(spec.octets) * 2.0;
    const double issue = 50 + (pieces * piece_instructions(spec.vector) + band_words * 80) / spec.threads() +
                         products(spec) + reads / 4 + sums * (1 + 55.0 / spec.out_vector);
    const double warps = real(ceil_div(launch.blocks, target.units)) * spec.threads() / warp_size;
    const double busy = warps * (issue / 4 + std::max(1.6 * products(spec), reads));
    const auto room =
        std::clamp<std::int64_t>(target.shared_bytes / (spec.shared_bytes() + 1024), 1, spec.resident_blocks());
    const double rounds = std::max(1.0, real(launch.blocks) / target.units / real(room));
    const double chain = rounds * (2000 + 3.3 * issue + 2.5 * products(spec));
    const double memory_us = 1e6 * tensor_bytes(deepest_phase(problem)) / target.bandwidth;
    return {.us = 1.5 + 1e6 * smooth_max(busy, chain) / target.clock_hz + 0.8 * memory_us,
            .tuned_only = spec.threads() != 4 * warp_size};
  }

 private:
  std::string spec(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    return "BandedSpec" + initialiser(Launch(Forward(problem), config).spec);
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const Forward forward(problem);
    return std::make_unique<BandedKernel>(target, forward, Launch(forward, config), std::move(module));
  }
};

}  // namespace
}  // namespace banded

std::unique_ptr<plugin::Family> make_banded(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{
      .name = "banded",
      .summary = "depthwise with channels first or a large filter, on tensor cores, from sm_80 on",
      .operations = "conv,conv_transpose,conv_backward_data",
      .priority = 55,
      .understands = "program"};
  return std::make_unique<banded::Banded>(runtime, description);
}

}  // namespace strop::gpu
