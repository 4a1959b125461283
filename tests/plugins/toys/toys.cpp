// GEMM families whose estimates and traits are made up, so that tests know what each policy must choose. They all
// undercut the CPU's own families, whose estimates start at 1 µs. Each load is logged.
#include <algorithm>

#include "plugins/toys/naive.hpp"

namespace strop::test {
namespace {

struct Offer {
  const char* config;
  Estimate estimate;
};

class Toy final : public plugin::Family {
 public:
  Toy(plugin::Host host, plugin::Description description, std::vector<Offer> offers)
      : host_(host), description_(description), offers_(std::move(offers)) {}

  plugin::Description description() const override { return description_; }
  std::string version() const override { return "1"; }

  std::string refusal(const Target& /*target*/, const plugin::Problem& problem) const override {
    const std::int64_t m = plugin::Gemm(problem).m();
    return is("toy_picky") && m != 13 ? "needs 13 rows, got " + std::to_string(m) : "";
  }

  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& /*problem*/) const override {
    std::vector<Config> configs(offers_.size());
    std::ranges::transform(offers_, configs.begin(), Config::parse, &Offer::config);
    return configs;
  }

  Estimate estimate(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    Estimate estimate = std::ranges::find(offers_, config.to_string(), &Offer::config)->estimate;
    estimate.yields = is("toy_fast") && plugin::Gemm(problem).m() == 19;
    return estimate;
  }

  plugin::Binary compile(const Target& /*target*/, const plugin::Problem& /*problem*/,
                         const Config& config) const override {
    if (config.find("broken") != nullptr) throw Error(ErrorCode::compile_failed, "a toy's syntax error");
    return {"co\0de", 5};
  }

  std::unique_ptr<plugin::Kernel> load(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::string_view binary) const override {
    if (binary != compile(target, problem, config)) throw Error(ErrorCode::internal, "the binary has changed");
    host_.log(STROP_LOG_INFO, "toy loaded");
    const bool understates = config.find("understates") != nullptr;
    return make_naive(problem, understates ? 1 << 16 : estimate(target, problem, config).workspace_bytes);
  }

 private:
  bool is(std::string_view name) const { return name == description_.name; }

  plugin::Host host_;
  plugin::Description description_;
  std::vector<Offer> offers_;
};

plugin::Manifest describe(plugin::Host host) {
  host.log(STROP_LOG_INFO, "toys opened with cache=" + host.cache_directory().string() +
                               (host.read_only() ? " read_only" : "") + (host.never_compile() ? " never_compile" : ""));
  plugin::Manifest manifest{"toys"};
  const auto add = [&](plugin::Description description, std::vector<Offer> offers) {
    description.platform = "cpu";
    description.operations = "gemm";
    manifest.families.push_back(std::make_unique<Toy>(host, description, std::move(offers)));
  };
  add({.name = "toy_fast", .priority = 1}, {{"gear=1,tile=8", {.us = 0.4}},
                                            {"gear=2,tile=8", {.us = 0.3}},
                                            {"gear=3,tile=16", {.us = 0.2, .workspace_bytes = 4096}},
                                            {"gear=4,tile=16", {.us = 0.1, .tuned_only = true}}});
  add({.name = "toy_favoured", .priority = 99}, {{"gear=1", {.us = 0.9}}, {"gear=2", {.us = 0.8}}});
  add({.name = "toy_wild"}, {{"trait=nondeterministic", {.us = 0.01, .traits = {.nondeterministic = true}}},
                             {"trait=narrow", {.us = 0.02, .traits = {.narrow_accumulator = true}}},
                             {"trait=unstable", {.us = 0.03, .traits = {.unstable = true}}},
                             {"trait=dropping", {.us = 0.04, .traits = {.drops_nan = true}}},
                             {"trait=spreading", {.us = 0.5, .traits = {.spreads_nonfinite = true}}}});
  add({.name = "toy_picky"}, {{"broken=1", {.us = 0.01}}, {"understates=1", {.us = 0.02}}});
  add({.name = "toy_vendor", .flags = STROP_FAMILY_VENDOR}, {{"algorithm=0", {}}});
  add({.name = "toy_elsewhere", .architectures = "z80,6502"}, {{"gear=1", {.us = 0.001}}});
  add({.name = "cpu_reference"}, {{"gear=1", {.us = 0.001}}});  // The name is taken.
  return manifest;
}

}  // namespace
}  // namespace strop::test

STROP_PLUGIN(strop::test::describe)
