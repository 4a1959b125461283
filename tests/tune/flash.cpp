// Causal attention of one packed head on the CPU, with a GPU kernel's arithmetic: tiles of 64 keys, sums in f32, and
// weights that are rounded to the inputs' type. Its parameter `fault` names a mistake that such kernels make.
#include <cmath>

#include "strop/plugin.hpp"
#include "strop/plugin/element.hpp"

namespace strop::test {
namespace {

class Flash final : public plugin::Kernel {
 public:
  Flash(const plugin::Problem& problem, std::string fault) : problem_(problem), fault_(std::move(fault)) {}

  void run(const plugin::Arguments& arguments) const override {
    for (int query = 0; query < problem_.queries(); ++query) attend(arguments, query);
  }

 private:
  static constexpr int tile = 64;

  float rounded(float weight) const {
    float storage = 0;
    plugin::store_element(problem_.q.dtype, &storage, 0, weight);
    return plugin::load_element(problem_.q.dtype, &storage, 0);
  }

  void attend(const plugin::Arguments& arguments, int query) const {
    const std::int64_t depth = problem_.depth();
    const auto element = [&](const plugin::Operand& of, int row, int column) {
      return plugin::load_element(of.dtype, of.address(arguments), row * depth + column);
    };
    const int end = problem_.band.keys_of(query + (fault_ == "late_mask" ? 1 : 0), problem_.keys()).end;
    float top = -INFINITY;
    float total = 0;
    std::vector<float> sums(depth);
    for (int first = 0; first < end; first += tile) {
      std::vector<float> scores(std::min(tile, end - first));
      for (int key = 0; key < std::ssize(scores); ++key) {
        for (int d = 0; d < depth; ++d)
          scores[key] += element(problem_.q, query, d) * element(problem_.k, first + key, d);
        scores[key] *= problem_.scale.value(arguments);
      }
      if (fault_ == "dropped_key" && first == tile) scores[0] = -INFINITY;
      const float next = std::max(top, std::ranges::max(scores));
      const float factor = std::exp(top - next);
      top = next, total *= factor;
      for (float& sum : sums) sum *= fault_ == "missed_rescale" && first == tile ? 1 : factor;
      for (int key = 0; key < std::ssize(scores); ++key) {
        const float weight = std::exp(scores[key] - top);
        total += weight;
        for (int d = 0; d < depth; ++d) sums[d] += rounded(weight) * element(problem_.v, first + key, d);
      }
    }
    for (int d = 0; d < depth; ++d)
      plugin::store_element(problem_.y.dtype, problem_.y.address(arguments), query * depth + d, sums[d] / total);
  }

  plugin::Attention problem_;
  std::string fault_;
};

class FlashFamily final : public plugin::Family {
 public:
  plugin::Description description() const override { return {"flash", "", "cpu", "attention"}; }
  std::string version() const override { return "1"; }
  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }
  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& /*problem*/) const override {
    return {Config::parse("fault=none"), Config::parse("fault=dropped_key"), Config::parse("fault=late_mask"),
            Config::parse("fault=missed_rescale")};
  }
  Estimate estimate(const Target& /*target*/, const plugin::Problem& /*problem*/,
                    const Config& /*config*/) const override {
    return {};
  }
  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem, const Config& config,
                                       std::string_view /*binary*/) const override {
    return std::make_unique<Flash>(problem, Config::to_string(*config.find("fault")));
  }
};

plugin::Manifest describe_flash(plugin::Host /*host*/) {
  plugin::Manifest manifest{"flash"};
  manifest.families.push_back(std::make_unique<FlashFamily>());
  return manifest;
}

}  // namespace
}  // namespace strop::test

STROP_PLUGIN(strop::test::describe_flash)
