#include "gpu/reduce/spec.hpp"

#include "gpu/shared/nest.hpp"

namespace strop::gpu {
namespace reduce {
namespace {

static_assert(static_cast<int>(ReduceKind::argmax) == static_cast<int>(plugin::Reduce::Kind::argmax));

constexpr int most_parts = 1024;
constexpr int longest_float_run = 32;

/// `split` is the blocks that each multiprocessor should get, where the outputs alone give fewer. With 0 there are no
/// parts.
struct Launch {
  ReduceSpec spec{};
  ReduceParams params{};

  Launch(const Target& target, const plugin::Reduce& problem, const Config& config) {
    const auto& [kind, x, y] = problem;
    const std::size_t kept = problem.kept_rank();
    spec.kind = static_cast<ReduceKind>(kind);
    spec.x = x.dtype, spec.y = y.dtype;
    spec.across = problem.outputs_are_closer();
    spec.vector = vector_along(x, spec.across ? kept - 1 : x.shape.size() - 1, full_alignment / size_of(x.dtype));
    spec.team = integer(config, "team");
    spec.flat = x.shape.size() == kept + 1;
    params.kept = nest_of(std::array{&x, &y}, 0, kept, spec.outputs());
    params.terms = nest_of(std::array{&x}, kept, x.shape.size(), spec.vector / spec.outputs());
    params.y_stride = y.strides.back();
    params.share = static_cast<float>(1 / real(problem.terms()));

    const i64 terms = std::max<i64>(params.terms.total, 1);
    const i64 wanted = std::clamp<i64>(config.integer("split") * target.units / tiles(), 1, most_parts);
    params.terms_in_part = round_up(ceil_div(terms, wanted), spec.team * ReduceSpec::unroll);
    params.parts = Divisor(ceil_div(terms, params.terms_in_part));
    spec.split = params.parts.value > 1;
    spec.long_run = batches() > longest_float_run;
  }

  i64 tiles() const { return std::max<i64>(blocks_for(params.kept.total, spec.teams()), 1); }
  i64 blocks() const { return tiles() * params.parts.value; }
  i64 batches() const { return params.terms_in_part / spec.team / ReduceSpec::unroll; }
  i64 outputs() const { return params.kept.total * spec.outputs(); }
  std::size_t workspace() const { return spec.split ? outputs() * params.parts.value * spec.state_bytes() : 0; }
};

class ReduceKernel final : public plugin::Kernel {
 public:
  ReduceKernel(const Target& target, plugin::Reduce problem, const Launch& launch,
               const std::shared_ptr<const Module>& module)
      : problem_(std::move(problem)),
        launch_(launch),
        reduce_(module, target, "reduce",
                {launch.blocks(), ReduceSpec::threads,
                 ReduceSpec::threads * launch.spec.outputs() * launch.spec.state_bytes()}),
        join_(module, target, "join_parts",
              {blocks_for(launch.outputs(), ReduceSpec::threads / warp_size), ReduceSpec::threads}) {}

  std::size_t workspace_bytes() const override { return launch_.workspace(); }

  void run(const Arguments& arguments) const override {
    ReduceParams params = launch_.params;
    params.x = problem_.x.address(arguments);
    params.y = problem_.y.address(arguments);
    params.partials = arguments.workspace;
    reduce_(params, arguments.stream);
    if (launch_.spec.split) join_(params, arguments.stream);
  }

 private:
  plugin::Reduce problem_;
  Launch launch_;
  Launcher reduce_;
  Launcher join_;
};

class Reduce final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& problem) const override {
    return plugin::Reduce::can_read(problem) ? "" : "pools only to a size of 1";
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& raw) const override {
    const plugin::Reduce problem(raw);
    std::vector<Config> configs;
    for (int team = 1; team <= ReduceSpec::threads; team *= 2) {
      int parts = 0;
      for (const int split : {0, 2, 4}) {
        const Config config{{"team", team}, {"split", split}};
        const Launch launch(target, problem, config);
        if (team > 1 && team >= 2 * launch.params.terms.total) return configs;
        if (std::exchange(parts, launch.params.parts.value) != launch.params.parts.value) configs.push_back(config);
      }
    }
    return configs;
  }

  // Memory runs at full speed only in long runs and on every multiprocessor, and a team waits for each batch in turn.
  Estimate estimate(const Target& target, const plugin::Problem& raw, const Config& config) const override {
    const plugin::Reduce problem(raw);
    const Launch launch(target, problem, config);
    const ReduceSpec& spec = launch.spec;
    const double run = size_of(spec.x) * spec.vector *
                       real(spec.across ? std::min<i64>(spec.teams(), launch.params.kept.total) : spec.team);
    const double busy = std::min(1.0, real(launch.blocks()) / target.units);
    const double moving = real(count_of(problem.x)) * size_of(spec.x) / target.bandwidth * 1e6 * (1 + 12 / run) / busy;
    const double waiting = std::ceil(real(launch.blocks()) / (4.0 * target.units)) *
                           (0.8 * real(launch.batches()) + 0.03 * std::log2(spec.team));
    const double joining = spec.split ? 1.7 + 1.2e-5 * real(launch.outputs() * launch.params.parts.value) : 0;
    return {.us = 1.3 + joining + smooth_max(moving, waiting), .workspace_bytes = launch.workspace()};
  }

 private:
  std::string spec(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    return "ReduceSpec" + initialiser(Launch(target, plugin::Reduce(problem), config).spec);
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& raw, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const plugin::Reduce problem(raw);
    return std::make_unique<ReduceKernel>(target, problem, Launch(target, problem, config), module);
  }
};

}  // namespace
}  // namespace reduce

std::unique_ptr<plugin::Family> make_reduce(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{
      .name = "reduce",
      .summary = "a team of threads for each vector of outputs; any strides and types",
      .operations = "reduce,argmax,pool",
      .priority = 20};
  return std::make_unique<reduce::Reduce>(runtime, description);
}

}  // namespace strop::gpu
