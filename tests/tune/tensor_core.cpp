// A GEMM of row-major matrices on the CPU with a tensor core's arithmetic: TF32 inputs, and an f32 sum that is cut
// after every 8 terms. Its parameter `cuts` says how many of the two operands are cut to TF32 rather than rounded.
#include "common/exact.hpp"
#include "strop/plugin.hpp"
#include "strop/plugin/element.hpp"

namespace strop::test {
namespace {

double to_tf32(float value, bool cut) {
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + (cut ? 0 : 0x1000U)) & ~0x1fffU);
}

double cut_to_f32(double value) { return std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) >> 29U << 29U); }

class Mma final : public plugin::Kernel {
 public:
  Mma(const plugin::Problem& problem, std::int64_t cuts) : gemm_(problem), cuts_(cuts) {}

  void run(const plugin::Arguments& arguments) const override {
    const auto* a = static_cast<const float*>(gemm_.a.address(arguments));
    const auto* b = static_cast<const float*>(gemm_.b.address(arguments));
    const auto [m, n, k] = std::array{gemm_.m(), gemm_.n(), gemm_.k()};
    for (std::int64_t at = 0; at < m * n; ++at) {
      double sum = 0;
      for (std::int64_t step = 0; step < k; ++step) {
        sum += to_tf32(a[at / n * k + step], cuts_ > 0) * to_tf32(b[step * n + at % n], cuts_ > 1);
        if (step % 8 == 7) sum = cut_to_f32(sum);
      }
      if (const auto& bias = gemm_.epilogue.bias)
        sum += plugin::load_element(bias->dtype, bias->address(arguments), at % n);
      plugin::store_element(gemm_.d.dtype, gemm_.d.address(arguments), at,
                            static_cast<float>(exact(plugin::op_of(gemm_.epilogue.activation), sum)));
    }
  }

 private:
  plugin::Gemm gemm_;
  std::int64_t cuts_;
};

class TensorCore final : public plugin::Family {
 public:
  plugin::Description description() const override { return {"tensor_core", "", "cpu", "gemm"}; }
  std::string version() const override { return "1"; }
  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }
  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& /*problem*/) const override {
    return {Config::parse("cuts=2"), Config::parse("cuts=1"), Config::parse("cuts=0")};
  }
  Estimate estimate(const Target& /*target*/, const plugin::Problem& /*problem*/,
                    const Config& /*config*/) const override {
    return {};
  }
  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem, const Config& config,
                                       std::string_view /*binary*/) const override {
    return std::make_unique<Mma>(problem, config.integer("cuts"));
  }
};

plugin::Manifest describe(plugin::Host /*host*/) {
  plugin::Manifest manifest{"tensor_core"};
  manifest.families.push_back(std::make_unique<TensorCore>());
  return manifest;
}

}  // namespace
}  // namespace strop::test

STROP_PLUGIN(strop::test::describe)
