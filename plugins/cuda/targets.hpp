#pragma once

#include <string_view>

#include "gpu/runtime/vendor.hpp"

namespace strop::cuda {

Target device_target(int ordinal);

/// A typical card of an architecture such as "sm_90".
Target architecture_target(std::string_view name);

/// One that is newer than this release gets what all since sm_80 have.
gpu::Capabilities capabilities_of(std::string_view architecture);

/// NVRTC's `-arch`.
std::string architecture_option(const Target& target);

}  // namespace strop::cuda
