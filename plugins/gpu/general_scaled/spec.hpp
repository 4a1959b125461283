#pragma once

#include "gpu/shared/scaled_spec.hpp"

namespace strop::gpu {

struct GeneralScaledSpec {
  static constexpr int tile_k = 32;
  static constexpr int side = 16;  ///< Of the square of threads.

  ScaledForm form;
  int rows, columns;            ///< Of each thread.
  bool a_by_depth, b_by_depth;  ///< Neighbouring threads load along the depth, and not along the lines.
  bool wide;                    ///< Sums of integers need 64 bits.

  constexpr int threads() const { return side * side; }
  constexpr int tile_m() const { return side * rows; }
  constexpr int tile_n() const { return side * columns; }
  constexpr int shared_bytes() const { return larger(tile_k * (tile_m() + tile_n() + 2) * 4, tile_m() * tile_n() * 8); }
};

}  // namespace strop::gpu
