// A long sum is cut into slices, whose partial results go to the workspace. A second kernel adds them in a fixed order.
#pragma once

#include "gpu/device/common.hpp"

namespace strop::gpu {

/// The parameters and the grid of that second kernel.
struct Slices {
  static constexpr int threads = 256;

  float* sums = nullptr;  ///< [slice][output]
  i64 outputs = 0;
  int count = 1;
  int width = 1;  ///< The neighbouring outputs of one thread. It divides `outputs`.
  int ways = 1;   ///< The threads that share an output's slices, where the outputs alone would leave the device idle.

  constexpr Slices() = default;

  constexpr Slices(i64 outputs, int count, int width) : outputs(outputs), count(count), width(width) {
    while (ways < 32 && count > 8 * ways && outputs / width * ways < 128 * 1024) ways *= 2;
  }

  constexpr i64 bytes() const { return count * outputs * 4; }
  constexpr i64 blocks() const { return ceil_div(outputs / width, threads / ways); }
  constexpr int shared_bytes() const { return ways == 1 ? 0 : threads * width * 4; }
};

}  // namespace strop::gpu
