#include "cpu/cpu.hpp"

namespace strop::cpu {

// Each is defined in its own file.
using MakeFamily = std::unique_ptr<plugin::Family>(std::shared_ptr<const Machine> machine);
MakeFamily make_reference, make_packed_gemm, make_skinny_gemm, make_channelwise, make_depthwise_gradient,
    make_pointwise, make_definition, make_merge, make_merge_reference, make_row_norm, make_channel_norm, make_reduce,
    make_resample, make_gather, make_scatter, make_pad, make_range, make_cumsum, make_attention, make_integer_gemm,
    make_decoding_gemm, make_quantise;
std::unique_ptr<plugin::Family> make_user_source(plugin::Host host);
std::shared_ptr<plugin::Platform> make_platform(std::shared_ptr<const Machine> machine);

namespace {

plugin::Manifest describe(plugin::Host host) {
  const auto machine = std::make_shared<const Machine>();
  plugin::Manifest manifest{"cpu", make_platform(machine)};
  for (const auto make :
       {make_reference,     make_packed_gemm, make_skinny_gemm, make_channelwise,     make_depthwise_gradient,
        make_pointwise,     make_definition,  make_merge,       make_merge_reference, make_row_norm,
        make_channel_norm,  make_reduce,      make_resample,    make_gather,          make_scatter,
        make_pad,           make_range,       make_cumsum,      make_attention,       make_integer_gemm,
        make_decoding_gemm, make_quantise})
    manifest.families.push_back(make(machine));
  manifest.families.push_back(make_user_source(host));
  return manifest;
}

}  // namespace
}  // namespace strop::cpu

/// This plug-in is linked into libstrop, which calls it by this name.
extern "C" strop_status strop_cpu_plugin_open(const strop_host* host, const strop_plugin** result, strop_error* error) {
  return strop::plugin::open(strop::cpu::describe, host, result, error);
}
