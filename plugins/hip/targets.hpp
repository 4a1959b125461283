#pragma once

#include <string_view>

#include "hip/generation_spec.hpp"
#include "strop/target.hpp"

namespace strop::hip {

/// A unit is what the runtime counts: a compute unit, or on RDNA a pair of them.
struct Architecture {
  std::string_view name;
  Generation generation;
  int chiplets;
  int shared_kib;
  int matrix_per_clock;  ///< 16-bit FLOPs with f32 sums, for each unit.
  int f32_per_clock;
  // A typical card:
  const char* model;
  int units;
  double gigahertz;
  int cache_mib;  ///< The last level.
  double gigabytes_per_second;
};

const Architecture& architecture_of(const Target& target);

Target device_target(int ordinal);

/// A typical card of an architecture such as "gfx942".
Target architecture_target(std::string_view name);

}  // namespace strop::hip
