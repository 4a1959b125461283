// A family for each mistake that the checks must catch.
#include "plugins/toys/naive.hpp"

namespace strop::test {
namespace {

constexpr std::size_t workspace_bytes = 64;

class Faulty final : public plugin::Family {
 public:
  Faulty(const char* name, Fault fault) : name_(name), fault_(fault) {}

  plugin::Description description() const override { return {name_, "makes one mistake", "cpu", "conv,gemm"}; }
  std::string version() const override { return "1"; }
  std::string refusal(const Target& /*target*/, const plugin::Problem& problem) const override {
    return problem.find("scale") ? "takes no scale" : "";
  }
  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& /*problem*/) const override {
    return {Config{}};
  }
  Estimate estimate(const Target& /*target*/, const plugin::Problem& /*problem*/,
                    const Config& /*config*/) const override {
    return {.workspace_bytes = workspace_bytes};
  }
  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem,
                                       const Config& /*config*/, std::string_view /*binary*/) const override {
    return make_naive(problem, workspace_bytes, fault_);
  }

 private:
  const char* name_;
  Fault fault_;
};

plugin::Manifest describe(plugin::Host /*host*/) {
  plugin::Manifest manifest{"faulty"};
  const auto add = [&](const char* name, Fault fault) {
    manifest.families.push_back(std::make_unique<Faulty>(name, fault));
  };
  add("faultless", Fault::none);
  add("drops_a_tap", Fault::dropped_tap);
  add("misses_an_edge", Fault::missed_edge);
  add("sums_in_16_bits", Fault::narrow_accumulator);
  add("writes_before", Fault::write_before);
  add("writes_beyond", Fault::write_beyond);
  add("writes_a_gap", Fault::write_gap);
  add("overruns_its_workspace", Fault::write_beyond_workspace);
  add("reads_beyond", Fault::read_beyond);
  add("trusts_its_workspace", Fault::stale_workspace);
  return manifest;
}

}  // namespace
}  // namespace strop::test

STROP_PLUGIN(strop::test::describe)
