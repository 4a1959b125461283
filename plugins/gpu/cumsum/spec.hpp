#pragma once

#include "gpu/device/nest.hpp"

namespace strop::gpu {

struct CumsumSpec {
  static constexpr int each = 8;  ///< The neighbours of a thread.

  DType x, y;
  int team;    ///< The threads of a row: one, a warp or the block.
  int vector;  ///< The neighbours that it moves at once.

  constexpr int threads() const { return larger(team, 128); }
};

struct CumsumParams {
  Nest<2> rows;
  const void* x;
  void* y;
  i64 columns, x_step, y_step;
};

}  // namespace strop::gpu
