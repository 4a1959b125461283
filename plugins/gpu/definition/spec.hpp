#pragma once

#include "common/definitions.hpp"
#include "gpu/device/common.hpp"

namespace strop::gpu {

inline constexpr int definition_threads = 256;

template <class Operation>
struct DefinitionSpec {
  using Params = Operation;
  int team;  ///< One thread, or the whole block.
};

}  // namespace strop::gpu
