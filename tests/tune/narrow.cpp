// A scaled GEMM on the CPU, for a row-major A and a column-major B. In fp8 it has Hopper's arithmetic: the terms of
// each 32 and the sum so far are cut to 13 bits below the largest of them. Its parameter `fault` plants a mistake.
#include "strop/plugin.hpp"
#include "strop/plugin/element.hpp"

namespace strop::test {
namespace {

class NarrowKernel final : public plugin::Kernel {
 public:
  NarrowKernel(const plugin::Problem& problem, std::string fault) : gemm_(problem), fault_(std::move(fault)) {}

  void run(const plugin::Arguments& arguments) const override {
    const std::int64_t promoted = fault_ == "unpromoted" ? gemm_.k() : 128;
    for (std::int64_t at = 0; at < gemm_.m() * gemm_.n(); ++at) {
      const auto [row, column] = std::div(at, gemm_.n());
      double total = 0;
      for (std::int64_t first = 0; first < gemm_.k(); first += promoted) {
        double sum = 0;
        for (std::int64_t k = first; k < first + promoted; k += 32) sum = accumulated(arguments, sum, row, column, k);
        const bool stale = fault_ == "stale_scale" && first + promoted == gemm_.k();
        total +=
            sum * scale(gemm_.a, arguments, row, first) * scale(gemm_.b, arguments, column, stale ? first - 1 : first);
      }
      plugin::store_element(gemm_.d.dtype, gemm_.d.address(arguments), at, static_cast<float>(total));
    }
  }

 private:
  static double scale(const plugin::Factor& of, const plugin::Arguments& arguments, std::int64_t line, std::int64_t k) {
    const plugin::Operand& all = of.scale.value();
    return plugin::load_element(all.dtype, all.address(arguments),
                                line / of.line_block * all.strides[0] + k / of.depth_block * all.strides[1]);
  }

  double value(const plugin::Factor& of, const plugin::Arguments& arguments, std::int64_t index) const {
    const void* const data = of.values.address(arguments);
    if (!of.packed) return plugin::load_element(of.values.dtype, data, index);
    const unsigned byte = static_cast<const std::uint8_t*>(data)[index / 2];
    return ((index % 2 == 0) == (fault_ == "swapped_nibbles") ? byte >> 4U : byte & 15U) - 8.0;
  }

  double accumulated(const plugin::Arguments& arguments, double sum, std::int64_t row, std::int64_t column,
                     std::int64_t k) const {
    std::array<double, 33> terms{sum};
    for (std::int64_t at = 0; at < 32; ++at)
      terms[at + 1] =
          value(gemm_.a, arguments, row * gemm_.k() + k + at) * value(gemm_.b, arguments, column * gemm_.k() + k + at);
    const double largest = std::ranges::max(terms, {}, [](double each) { return std::abs(each); });
    const double unit = largest == 0 ? 1 : std::ldexp(1, std::ilogb(largest) - (gemm_.b.packed ? 40 : 13));
    sum = 0;
    for (const double term : terms) sum += std::trunc(term / unit) * unit;
    return sum;
  }

  plugin::ScaledGemm gemm_;
  std::string fault_;
};

class Narrow final : public plugin::Family {
 public:
  plugin::Description description() const override { return {"narrow", "", "cpu", "scaled_gemm"}; }
  std::string version() const override { return "1"; }
  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }
  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& /*problem*/) const override {
    return {{{"fault", "none"}}, {{"fault", "unpromoted"}}, {{"fault", "stale_scale"}}, {{"fault", "swapped_nibbles"}}};
  }
  Estimate estimate(const Target& /*target*/, const plugin::Problem& /*problem*/,
                    const Config& /*config*/) const override {
    return {};
  }
  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem, const Config& config,
                                       std::string_view /*binary*/) const override {
    return std::make_unique<NarrowKernel>(problem, Config::to_string(*config.find("fault")));
  }
};

plugin::Manifest describe_narrow(plugin::Host /*host*/) {
  plugin::Manifest manifest{"narrow"};
  manifest.families.push_back(std::make_unique<Narrow>());
  return manifest;
}

}  // namespace
}  // namespace strop::test

STROP_PLUGIN(strop::test::describe_narrow)
