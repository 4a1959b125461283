#include "gpu/channel_norm/spec.hpp"

#include <bit>
#include <numeric>

#include "common/channels_last.hpp"
#include "gpu/shared/norm.hpp"

namespace strop::gpu {
namespace channel_norm {
namespace {

constexpr int widest_slab = 256;  // In vectors.
constexpr int most_parts = 512;

/// The numbers of groups that divide the channels evenly, into whole vectors.
std::vector<int> slabs_of(const ChannelsLast& image) {
  const int vector = formula_of(image.norm).vector;
  std::vector<int> slabs;
  for (int groups = 1; groups * image.group_channels <= widest_slab * vector; ++groups) {
    if (image.groups % groups == 0 && groups * image.group_channels % vector == 0) slabs.push_back(groups);
  }
  return slabs;
}

/// `split` is the blocks that each multiprocessor should get, where the slabs alone give fewer. With 0 none is split.
struct Launch {
  ChannelNormSpec spec{};
  ChannelNormParams params{};
  i64 blocks;

  Launch(const Target& target, const ChannelsLast& image, const Config& config) {
    const plugin::Norm& norm = image.norm;
    spec.formula = formula_of(norm);
    spec.threads = integer(config, "threads");
    spec.unroll = integer(config, "unroll");
    spec.together = narrow(std::gcd(image.group_channels, spec.formula.vector));
    params.groups = narrow(image.groups);
    params.slab_groups = integer(config, "groups");
    spec.team = std::max(1, spec.threads / narrow(std::bit_ceil<unsigned>(params.slab_groups)));
    params.slabs = Divisor(image.groups / params.slab_groups);
    params.slab_vectors = Divisor(params.slab_groups * image.group_channels / spec.formula.vector);
    params.group_statistics = Divisor(image.group_channels / spec.together);
    params.rows = spec.threads / params.slab_vectors.value;
    params.share = static_cast<float>(1 / real(image.pixels() * image.group_channels));

    const i64 slabs = image.images() * params.slabs.value;
    params.pixels = image.pixels();
    params.pixels_in_part = round_up(
        ceil_div(params.pixels, std::clamp<i64>(config.integer("split") * target.units / slabs, 1, most_parts)),
        params.rows);
    params.parts = Divisor(ceil_div(params.pixels, params.pixels_in_part));
    blocks = slabs * params.parts.value;
    spec.split = params.parts.value > 1;
    spec.long_run = batches() > longest_float_run;
    spec.cell = norm.statistics ? narrow(image.channels() / norm.statistics->shape[2]) : 0;
    spec.affine = norm.affine;
    spec.weighted = norm.affine && norm.weight;

    const auto tensors = tensors_of(norm);
    for (unsigned index = 0; index < norm_tensors; ++index) {
      if (tensors[index] == nullptr) continue;
      params.image_strides[index] = tensors[index]->strides[0];
      params.pixel_strides[index] = tensors[index]->strides[1];
      if (index < norm_y && params.pixel_strides[index] == 0) spec.steady |= 1U << index;
    }
  }

  i64 batches() const { return ceil_div(params.pixels_in_part, params.rows * spec.unroll); }
  int shared_bytes() const { return spec.partials() * narrow(sizeof(Partial)) + params.slab_groups * 8; }
  std::size_t workspace() const { return spec.split ? blocks * params.slab_groups * sizeof(Partial) : 0; }
};

class ChannelNorm final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& problem) const override {
    if (std::string reason = ChannelsLast::refusal(problem); !reason.empty()) return reason;
    const ChannelsLast image(problem);
    if (image.images() * image.groups > 1 << 30) return "needs at most 2^30 sets";
    const std::optional<Operand>& statistics = image.norm.statistics;
    if (statistics && formula_of(image.norm).vector % (image.channels() / statistics->shape[2]) != 0)
      return "needs whole cells of the statistics in each vector";
    return slabs_of(image).empty() ? "needs smaller groups" : "";
  }

  /// The narrowest slab that fills a sector, then about every fourfold of it, and the widest.
  std::vector<Config> space(const Target& target, const plugin::Problem& problem) const override {
    const ChannelsLast image(problem);
    const std::vector<int> slabs = slabs_of(image);
    const auto varies = [](const Operand* each) { return each != nullptr && each->strides[1] != 0; };
    const int most_unrolled =
        8 / narrow(std::bit_ceil<unsigned>(std::ranges::count_if(operands_of(image.norm), varies)));
    std::vector<Config> configs;
    i64 least_bytes = 32;
    for (const int groups : slabs) {
      const i64 bytes = groups * image.group_channels * size_of(image.norm.x.dtype);
      if (bytes < least_bytes && groups != slabs.back()) continue;
      least_bytes = 3 * bytes;
      for (const auto& [threads, unroll] :
           {std::pair{512, most_unrolled}, {512, most_unrolled / 2}, {256, most_unrolled}}) {
        int parts = 0;
        for (const int split : {0, 1, 2, 4}) {
          if (unroll == 0 && threads == 512) continue;
          const Config config{
              {"groups", groups}, {"threads", threads}, {"unroll", std::max(unroll, 1)}, {"split", split}};
          const Launch launch(target, image, config);
          if (launch.shared_bytes() <= target.shared_bytes &&
              std::exchange(parts, launch.params.parts.value) != launch.params.parts.value)
            configs.push_back(config);
        }
      }
    }
    return configs;
  }

  // The second reading comes partly from the cache. A block waits for each of its batches in turn, and for the parts.
  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const ChannelsLast image(problem);
    const Launch launch(target, image, config);
    const auto& [spec, params, blocks] = launch;
    const double cached = std::min(1.0, real(target.cache_bytes) / traffic_bytes(image.norm, 1));
    const double run = params.slab_vectors.value * spec.formula.vector * size_of(image.norm.x.dtype);
    const double rounds = std::ceil(real(blocks) / target.units);
    const double gathered = spec.cell != 0 ? 0.25 / spec.cell : spec.affine ? 1 : 1 - 0.7 * cached;
    const double bytes = traffic_bytes(image.norm, 1 + gathered) - (spec.affine ? traffic_bytes(image.norm, 1) : 0);
    const double moving =
        bytes / target.bandwidth * 1e6 * (1 + 32 / run) * std::sqrt(rounds * target.units / real(blocks));
    const double waves = std::ceil(rounds * spec.threads * std::max(spec.unroll, 4) / 4096);
    const double waiting = waves * ((spec.cell != 0 ? 0.1 : 1) + (spec.affine ? 0 : 1)) * real(launch.batches()) *
                           (0.5 + 0.06 * spec.unroll);
    const double merging = spec.split ? 1.5 + 0.1 * waves * real(ceil_div(params.parts.value, spec.team)) : 0;
    return {.us = 2 + merging + smooth_max(moving * barrier_cost(rounds / waves), waiting),
            .workspace_bytes = launch.workspace()};
  }

 private:
  std::string spec(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    return "ChannelNormSpec" + initialiser(Launch(target, ChannelsLast(problem), config).spec);
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const ChannelsLast image(problem);
    const Launch launch(target, image, config);
    const Grid grid = evenly_spread(target, {launch.blocks, launch.spec.threads, launch.shared_bytes()});
    return std::make_unique<NormKernel<ChannelNormParams>>(target, image.norm, launch.params, grid, launch.workspace(),
                                                           module);
  }
};

}  // namespace
}  // namespace channel_norm

std::unique_ptr<plugin::Family> make_channel_norm(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{
      .name = "channel_norm",
      .summary = "group norms with channels last; each thread keeps to a vector of channels",
      .operations = "group_norm",
      .priority = 20,
      .understands = "program,statistics,affine"};
  return std::make_unique<channel_norm::ChannelNorm>(runtime, description);
}

}  // namespace strop::gpu
