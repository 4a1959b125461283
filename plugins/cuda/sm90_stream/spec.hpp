#pragma once

#include "cuda/hopper/tensor_map_spec.hpp"
#include "gpu/shared/stream_spec.hpp"

namespace strop::cuda {

struct Sm90StreamParams {
  TensorMap x;  ///< Channels, and then the axes from `across` outwards.
  StreamParams stream;
};

}  // namespace strop::cuda
