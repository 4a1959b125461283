#pragma once

#include <utility>

namespace strop::cuda {

/// Major and minor. Throws the reason where there is no NVRTC.
std::pair<int, int> nvrtc_version();

}  // namespace strop::cuda
