#include "gpu/cumsum/spec.hpp"

#include "gpu/shared/nest.hpp"

namespace strop::gpu {
namespace cumsum {
namespace {

class CumsumKernel final : public plugin::Kernel {
 public:
  CumsumKernel(const Target& target, const plugin::Problem& problem, const CumsumSpec& spec,
               std::shared_ptr<const Module> module)
      : problem_(problem),
        rows_(nest_of<2>({&problem_.x, &problem_.y}, 0, problem_.x.shape.size() - 1)),
        launch_(std::move(module), target, "cumsum",
                {blocks_for(rows_.total, spec.threads() / spec.team), spec.threads(), warp_size * sizeof(i64)}) {}

  void run(const Arguments& arguments) const override {
    const auto& [x, y] = problem_;
    launch_(CumsumParams{rows_, x.address(arguments), y.address(arguments), problem_.columns(), x.strides.back(),
                         y.strides.back()},
            arguments.stream);
  }

 private:
  plugin::Cumsum problem_;
  Nest<2> rows_;
  Launcher launch_;
};

class Cumsum final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }

  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& /*problem*/) const override {
    return {{{"team", 1}}, {{"team", warp_size}}, {{"team", 256}}, {{"team", 1024}}};
  }

  // A team waits for its tiles in turn. Neighbouring lanes should stand where memory is closest.
  Estimate estimate(const Target& target, const plugin::Problem& raw, const Config& config) const override {
    const plugin::Cumsum problem(raw);
    const int team = integer(config, "team");
    const double waste = problem.rows_are_closer() == (team == 1) ? 1.2 : 6;
    const double moving = (distinct_bytes(problem.x) + distinct_bytes(problem.y)) * waste / target.bandwidth * 1e6;
    const double waves = std::ceil(real(problem.rows()) * team / (1024.0 * target.units));
    const double tiles = real(ceil_div(problem.columns(), team * CumsumSpec::each));
    return {.us = 1.3 + smooth_max(moving, waves * tiles * (0.7 + team / 500.0))};
  }

 private:
  static CumsumSpec spec_of(const plugin::Problem& problem, const Config& config) {
    const auto [x, y] = plugin::Cumsum(problem);
    const std::size_t last = x.shape.size() - 1;
    const int most = full_alignment / std::max({size_of(x.dtype), size_of(y.dtype), 2});
    return {x.dtype, y.dtype, integer(config, "team"), vector_along(x, last, vector_along(y, last, most))};
  }

  std::string spec(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    return "CumsumSpec" + initialiser(spec_of(problem, config));
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    return std::make_unique<CumsumKernel>(target, problem, spec_of(problem, config), std::move(module));
  }
};

}  // namespace
}  // namespace cumsum

std::unique_ptr<plugin::Family> make_cumsum(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{.name = "cumsum",
                                        .summary = "a thread, a warp or a block for each row; any strides and types",
                                        .operations = "cumsum",
                                        .priority = 10};
  return std::make_unique<cumsum::Cumsum>(runtime, description);
}

}  // namespace strop::gpu
