#pragma once

#include "gpu/shared/stream.hpp"

namespace strop::gpu {

double stream_us(const Target& target, const Contraction& problem, const StreamTraits& traits, const StreamPlan& plan);

}  // namespace strop::gpu
