#include "cpu/cpu.hpp"

namespace strop::cpu {

std::string source_version() { return STROP_SOURCE_DIGEST; }

namespace {

plugin::Manifest describe(plugin::Host host) {
  const auto machine = std::make_shared<const Machine>();
  plugin::Manifest manifest{"cpu", make_platform(machine)};
  manifest.families.push_back(make_reference(machine));
  manifest.families.push_back(make_packed_gemm(machine));
  manifest.families.push_back(make_skinny_gemm(machine));
  manifest.families.push_back(make_channelwise(machine));
  manifest.families.push_back(make_depthwise_gradient(machine));
  manifest.families.push_back(make_pointwise(machine));
  manifest.families.push_back(make_pointwise_reference(machine));
  manifest.families.push_back(make_merge(machine));
  manifest.families.push_back(make_merge_reference());
  manifest.families.push_back(make_user_source(host));
  return manifest;
}

}  // namespace
}  // namespace strop::cpu

/// This plug-in is linked into libstrop, which calls it by this name.
extern "C" strop_status strop_cpu_plugin_open(const strop_host* host, const strop_plugin** result, strop_error* error) {
  return strop::plugin::open(strop::cpu::describe, host, result, error);
}
