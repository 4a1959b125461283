// The parts of the CPU plug-in.
#pragma once

#include "cpu/machine.hpp"
#include "strop/plugin.hpp"

namespace strop::cpu {

std::shared_ptr<plugin::Platform> make_platform(std::shared_ptr<const Machine> machine);

std::unique_ptr<plugin::Family> make_reference(std::shared_ptr<const Machine> machine);
std::unique_ptr<plugin::Family> make_packed_gemm(std::shared_ptr<const Machine> machine);
std::unique_ptr<plugin::Family> make_skinny_gemm(std::shared_ptr<const Machine> machine);
std::unique_ptr<plugin::Family> make_channelwise(std::shared_ptr<const Machine> machine);
std::unique_ptr<plugin::Family> make_depthwise_gradient(std::shared_ptr<const Machine> machine);
std::unique_ptr<plugin::Family> make_pointwise(std::shared_ptr<const Machine> machine);
std::unique_ptr<plugin::Family> make_pointwise_reference(std::shared_ptr<const Machine> machine);
std::unique_ptr<plugin::Family> make_merge(std::shared_ptr<const Machine> machine);
std::unique_ptr<plugin::Family> make_merge_reference();
std::unique_ptr<plugin::Family> make_user_source(plugin::Host host);

/// A digest of the plug-in's sources and its compiler.
std::string source_version();

}  // namespace strop::cpu
