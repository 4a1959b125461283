// A family for batches of 4×4 matrices, as in graphics. With the sizes fixed, a product stays in registers, where a
// general kernel spends its time on packing and on tiles that are mostly empty.
#include <strop/plugin.hpp>

namespace {

using namespace strop;

constexpr std::int64_t side = 4;
constexpr std::int64_t area = side * side;

class TinyKernel final : public plugin::Kernel {
 public:
  TinyKernel(const plugin::Problem& problem, std::int64_t prefetch) : gemm_(problem), prefetch_(prefetch) {}

  void run(const plugin::Arguments& arguments) const override {
    const auto* a = static_cast<const float*>(gemm_.a.address(arguments));
    const auto* b = static_cast<const float*>(gemm_.b.address(arguments));
    auto* d = static_cast<float*>(gemm_.d.address(arguments));
    const float alpha = gemm_.epilogue.alpha.value(arguments);  // A scalar can change from run to run.
    for (std::int64_t left = gemm_.d.shape[0]; left > 0; --left, a += area, b += area, d += area) {
      if (prefetch_ != 0 && left > prefetch_) {
        __builtin_prefetch(a + prefetch_ * area);
        __builtin_prefetch(b + prefetch_ * area);
      }
      for (std::int64_t row = 0; row < side; ++row) {
        float sums[side] = {};
        for (std::int64_t k = 0; k < side; ++k) {
          for (std::int64_t column = 0; column < side; ++column)
            sums[column] += a[row * side + k] * b[k * side + column];
        }
        for (std::int64_t column = 0; column < side; ++column) d[row * side + column] = alpha * sums[column];
      }
    }
  }

 private:
  plugin::Gemm gemm_;
  std::int64_t prefetch_;
};

class TinyFamily final : public plugin::Family {
 public:
  plugin::Description description() const override {
    return {.name = "tiny_gemm", .summary = "batches of 4×4 matrices in f32", .platform = "cpu", .operations = "gemm"};
  }

  /// Change this with the kernel, and what was measured of the old one stops counting.
  std::string version() const override { return "1"; }

  std::string refusal(const Target& /*target*/, const plugin::Problem& problem) const override {
    const plugin::Gemm gemm(problem);
    for (const plugin::Operand& matrix : {gemm.a, gemm.b, gemm.d}) {
      if (matrix.dtype != f32) return "needs f32, got " + std::string(name_of(matrix.dtype));
      if (matrix.shape != Dims{matrix.shape[0], side, side} || matrix.strides != Dims{area, side, 1}) {
        return "needs a packed batch of row-major 4×4 matrices";
      }
    }
    const plugin::Epilogue& epilogue = gemm.epilogue;
    return epilogue.bias || epilogue.addend || epilogue.activation != Activation::none ? "takes no epilogue" : "";
  }

  /// `prefetch` is how many matrices ahead the kernel fetches.
  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& /*problem*/) const override {
    return {Config{{"prefetch", 0}}, Config{{"prefetch", 16}}};
  }

  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& /*config*/) const override {
    constexpr double cycles_each = 20;
    return {.us = static_cast<double>(plugin::Gemm(problem).d.shape[0]) * cycles_each / target.clock_hz * 1e6};
  }

  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem, const Config& config,
                                       std::string_view /*binary*/) const override {
    return std::make_unique<TinyKernel>(problem, config.integer("prefetch"));
  }
};

plugin::Manifest describe(plugin::Host /*host*/) {
  plugin::Manifest manifest{"tiny"};
  manifest.families.push_back(std::make_unique<TinyFamily>());
  return manifest;
}

}  // namespace

STROP_PLUGIN(describe)
