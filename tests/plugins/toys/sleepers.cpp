// GEMM families whose kernels sleep, for the benchmark's tests. Each run of the native one is logged.
//
// SLEEPERS_MS lists the milliseconds of the native kernel's runs, one digit each, and repeats. The vendor has three
// configs, which sleep only by SLEEPERS_VENDOR_MS. SLEEPERS_LOAD_MS is how long the native one takes to load.
#include <thread>

#include "plugins/toys/naive.hpp"

namespace strop::test {
namespace {

std::string sleep_setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "0";
}

class Sleep final : public plugin::Kernel {
 public:
  Sleep(plugin::Host host, std::unique_ptr<plugin::Kernel> kernel, const char* setting)
      : host_(host), kernel_(std::move(kernel)), pattern_(sleep_setting(setting)) {}

  void run(const plugin::Arguments& arguments) const override {
    host_.log(STROP_LOG_INFO, "sleeper ran");
    std::this_thread::sleep_for(std::chrono::milliseconds(pattern_[runs_++ % pattern_.size()] - '0'));
    kernel_->run(arguments);
  }

 private:
  plugin::Host host_;
  std::unique_ptr<plugin::Kernel> kernel_;
  std::string pattern_;
  mutable std::size_t runs_ = 0;
};

class Sleeper final : public plugin::Family {
 public:
  Sleeper(plugin::Host host, bool vendor) : host_(host), vendor_(vendor) {}

  plugin::Description description() const override {
    return {vendor_ ? "sleeper_vendor" : "sleeper", "", "cpu", "gemm", "", 0, vendor_ ? STROP_FAMILY_VENDOR : 0};
  }
  std::string version() const override { return "1"; }
  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }

  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& /*problem*/) const override {
    if (!vendor_) return {Config{}};
    return {Config{{"algorithm", 0}}, Config{{"algorithm", 1}}, Config{{"algorithm", 2}}};
  }

  Estimate estimate(const Target& /*target*/, const plugin::Problem& /*problem*/,
                    const Config& /*config*/) const override {
    return vendor_ ? Estimate{.traits = {.spreads_nonfinite = true}} : Estimate{.us = 0.1};
  }

  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem,
                                       const Config& /*config*/, std::string_view /*binary*/) const override {
    if (vendor_ && sleep_setting("SLEEPERS_VENDOR_MS") != "0")
      return std::make_unique<Sleep>(host_, make_naive(problem, 0), "SLEEPERS_VENDOR_MS");
    if (vendor_) return make_naive(problem, 0);
    std::this_thread::sleep_for(std::chrono::milliseconds(std::stoi(sleep_setting("SLEEPERS_LOAD_MS"))));
    return std::make_unique<Sleep>(host_, make_naive(problem, 0), "SLEEPERS_MS");
  }

 private:
  plugin::Host host_;
  bool vendor_;
};

plugin::Manifest describe(plugin::Host host) {
  plugin::Manifest manifest{"sleepers"};
  for (const bool vendor : {false, true}) manifest.families.push_back(std::make_unique<Sleeper>(host, vendor));
  return manifest;
}

}  // namespace
}  // namespace strop::test

STROP_PLUGIN(strop::test::describe)
