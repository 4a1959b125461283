#include "gpu/merge/spec.hpp"

#include "gpu/merge/defaults.hpp"
#include "gpu/merge/operands.hpp"

namespace strop::gpu {
namespace merge {
namespace {

/// A config as it is launched. `waves` is the blocks in the grid for each that can be resident: with more, the
/// hardware evens out the multiprocessors, and there are more searches.
struct MergeLaunch {
  MergeSpec spec;
  std::int64_t waves;
  std::int64_t tiles;
  std::int64_t slots;  ///< The blocks that the device runs at once.
  std::int64_t share;
  std::int64_t blocks;

  MergeLaunch(const Target& target, const plugin::Merge& problem, const Config& config)
      : spec(spec_of(target, problem, config)),
        waves(config.integer("waves")),
        tiles(ceil_div(problem.size(), spec.tile())),
        slots(std::int64_t{target.units} * spec.resident),
        share(share_of(problem.size())),
        blocks(blocks_for(problem.size(), share)) {}

  /// Whether every block has enough tiles to keep its loads ahead of them.
  bool streams() const { return tiles >= 2 * slots * waves; }

 private:
  static MergeSpec spec_of(const Target& target, const plugin::Merge& problem, const Config& config) {
    const auto by_vectors = [&](Operand plugin::Merge::Column::*member) {
      const auto fits = [](const Tensor& tensor) {
        return plugin::Merge::is_packed(tensor) && tensor.alignment == full_alignment;
      };
      return fits(problem.keys.*member) && (!problem.values || fits(*problem.values.*member));
    };
    MergeSpec spec{
        .key = problem.key(),
        .value_bytes = problem.value_bytes(),
        .descending = problem.descending,
        .vector_loads = by_vectors(&plugin::Merge::Column::first) && by_vectors(&plugin::Merge::Column::second),
        .vector_stores = by_vectors(&plugin::Merge::Column::out),
        .asynchronous = vendor::capabilities(target).asynchronous_copies,
        .threads = integer(config, "threads"),
        .items = integer(config, "items"),
        .stages = integer(config, "stages")};
    constexpr int registers_each = 64;
    spec.resident = vendor::capabilities(target).registers / registers_each / spec.threads;
    while (spec.resident > 0 && spec.shared_bytes() > shared_bytes_each(target, spec.resident)) --spec.resident;
    return spec;
  }

  /// In whole cache lines of any type.
  std::int64_t share_of(std::int64_t size) const {
    const std::int64_t even = round_up(ceil_div(size, std::max<std::int64_t>(slots * waves, 1)), 128);
    return std::clamp<std::int64_t>(even, spec.tile(), merge_largest_share);
  }
};

/// The config that was tuned for types that cost the same as these, or an empty one.
Config shipped_default(const Target& target, const plugin::Merge& problem) {
  const char kind = plugin::infinity_bits(problem.key()) != 0 ? 'f' : 'i';
  std::string types = fmt::format("{0}{1},{0}{1},{0}{1}", kind, 8 * problem.key_bytes());
  if (problem.values) types += fmt::format(",i{0},i{0},i{0}", 8 * problem.value_bytes());
  return Config::parse(
      merge_defaults::find(vendor::platform() + std::string("_merge"), "merge", target.architecture, types));
}

class MergeKernel final : public plugin::Kernel {
 public:
  MergeKernel(const Target& target, plugin::Merge problem, const MergeLaunch& launch,
              std::shared_ptr<const Module> module)
      : problem_(std::move(problem)),
        share_(launch.share),
        launch_(std::move(module), target, "merge",
                {.blocks = launch.blocks, .threads = launch.spec.threads, .shared_bytes = launch.spec.shared_bytes()}) {
  }

  void run(const Arguments& arguments) const override {
    launch_(MergeParams{merge_operands(problem_, arguments), share_, real(problem_.size1()) / real(problem_.size())},
            arguments.stream);
  }

 private:
  plugin::Merge problem_;
  std::int64_t share_;
  Launcher launch_;
};

class MergeFamily final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }

  /// The first config is the smallest, and serves every problem.
  std::vector<Config> space(const Target& target, const plugin::Problem& raw) const override {
    const plugin::Merge problem(raw);
    std::vector<Config> configs;
    for (const int threads : {64, 128, 256, 512}) {
      for (const int items : {3, 7, 15, 31}) {
        for (const int stages : {1, 2}) {
          for (const int waves : {1, 2}) {
            Config config{{"threads", threads}, {"items", items}, {"stages", stages}, {"waves", waves}};
            if (configs.empty() || is_sensible(MergeLaunch(target, problem, config))) configs.push_back(config);
          }
        }
      }
    }
    return configs;
  }

  // After the launch and the search, the longest of the memory's time, the instructions' and a block's own latency.
  // A tuned default gets the memory's time alone, which puts it first.
  Estimate estimate(const Target& target, const plugin::Problem& raw, const Config& config) const override {
    const plugin::Merge problem(raw);
    const MergeLaunch launch(target, problem, config);
    const MergeSpec& spec = launch.spec;
    constexpr double start_us = 3.5;
    const double memory_us =
        2 * real(problem.size()) * (problem.key_bytes() + problem.value_bytes()) / target.bandwidth * 1e6;
    if (launch.streams() && config == shipped_default(target, problem)) return {.us = start_us + memory_us};

    constexpr double load_cycles = 1400;
    constexpr double search_bytes = 8192;
    const double searches_us = real(launch.blocks - 1) * search_bytes / target.bandwidth * 1e6;
    const double levels = std::log2(spec.tile());
    const double instructions = (problem.values ? 14 : 11) * spec.items + 12 * levels + 120;
    const double issue = real(ceil_div(launch.tiles, target.units)) * spec.threads / warp_size * instructions / 4;
    const double tile = 55 * levels + 50 * spec.items + 400;
    const double paced = std::max(tile, (tile + load_cycles) / spec.stages);
    const double latency = real(ceil_div(launch.blocks, launch.slots)) *
                           (real(ceil_div(launch.share, spec.tile())) * paced + 3 * load_cycles);
    const double cycle_us = 1e6 / target.clock_hz;
    return {.us = start_us + smooth_max(memory_us + searches_us, issue * cycle_us, latency * cycle_us)};
  }

 private:
  /// It has warps enough to hide latency, and the input has work enough for its tiles, stages and waves.
  static bool is_sensible(const MergeLaunch& launch) {
    const MergeSpec& spec = launch.spec;
    return spec.resident * spec.threads >= 192 && launch.tiles > 1 && (launch.waves == 1 || launch.streams()) &&
           launch.share > std::int64_t{spec.stages / 2} * spec.tile();
  }

  std::string spec(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    return "MergeSpec" + initialiser(MergeLaunch(target, plugin::Merge(problem), config).spec);
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& raw, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const plugin::Merge problem(raw);
    return std::make_unique<MergeKernel>(target, problem, MergeLaunch(target, problem, config), std::move(module));
  }
};

}  // namespace
}  // namespace merge

std::unique_ptr<plugin::Family> make_merge(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{
      .name = "merge",
      .summary = "merge path in one launch, streamed through rings in shared memory; any types and strides",
      .operations = "merge",
      .priority = 10};
  return std::make_unique<merge::MergeFamily>(runtime, description);
}

}  // namespace strop::gpu
