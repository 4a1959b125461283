#pragma once

#include <string_view>

#include "strop/target.hpp"

namespace strop::cuda {

Target device_target(int ordinal);

/// A typical card of an architecture such as "sm_90".
Target architecture_target(std::string_view name);

/// 90 for sm_90.
int generation(const Target& target);

/// The shared memory that each of `blocks` resident blocks can have.
int shared_bytes_each(const Target& target, int blocks);

}  // namespace strop::cuda
