// A bundle is a CUDA graph that is put together node by node. Capturing a stream instead would fail every other thread
// that waits for the device meanwhile.
#pragma once

#include "cuda/driver.hpp"
#include "strop/plugin/platform.hpp"

namespace strop::cuda {

/// Null before CUDA 12.3, whose graphs cannot hold a dependent launch.
std::unique_ptr<plugin::Bundle> make_bundle(const std::function<void()>& enqueue);

/// Takes the place of a launch, if this thread is inside `make_bundle`.
bool add_to_bundle(const CUlaunchConfig& config, CUfunction kernel, void** arguments);

}  // namespace strop::cuda
