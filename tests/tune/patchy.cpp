// A GEMM on the CPU that writes zeros, which is right if alpha is 0, and takes no time however deep the sums are. Its
// `fault` spoils the `first` output, the `last`, `one` in between or one in `every` tile of 6 × 16, or leaves one
// `unwritten`.
#include <algorithm>

#include "strop/plugin.hpp"

namespace strop::test {
namespace {

class Zeros final : public plugin::Kernel {
 public:
  Zeros(const plugin::Problem& problem, std::string fault) : gemm_(problem), fault_(std::move(fault)) {}

  void run(const plugin::Arguments& arguments) const override {
    auto* const d = static_cast<float*>(gemm_.d.address(arguments));
    const std::int64_t count = gemm_.m() * gemm_.n();
    const std::int64_t middle = count * 2 / 5;
    std::fill(d, d + middle, 0);
    std::fill(d + middle + (fault_ == "unwritten" ? 1 : 0), d + count, 0);
    if (fault_ == "first") d[0] = 1;
    if (fault_ == "last") d[count - 1] = 1;
    if (fault_ == "one") d[middle] = 1;
    for (std::int64_t row = 4; fault_ == "every" && row < gemm_.m(); row += 6) {
      for (std::int64_t column = 11; column < gemm_.n(); column += 16) d[row * gemm_.n() + column] = 1;
    }
  }

 private:
  plugin::Gemm gemm_;
  std::string fault_;
};

class Patchy final : public plugin::Family {
 public:
  plugin::Description description() const override { return {"patchy", "", "cpu", "gemm"}; }
  std::string version() const override { return "1"; }
  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }
  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& /*problem*/) const override {
    std::vector<Config> configs;
    for (const std::string fault : {"none", "first", "last", "one", "every", "unwritten"})
      configs.push_back(Config::parse("fault=" + fault));
    return configs;
  }
  Estimate estimate(const Target& /*target*/, const plugin::Problem& /*problem*/,
                    const Config& /*config*/) const override {
    return {};
  }
  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem, const Config& config,
                                       std::string_view /*binary*/) const override {
    return std::make_unique<Zeros>(problem, Config::to_string(*config.find("fault")));
  }
};

plugin::Manifest describe(plugin::Host /*host*/) {
  plugin::Manifest manifest{"patchy"};
  manifest.families.push_back(std::make_unique<Patchy>());
  return manifest;
}

}  // namespace
}  // namespace strop::test

STROP_PLUGIN(strop::test::describe)
