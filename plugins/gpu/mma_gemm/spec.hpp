#pragma once

#include "gpu/shared/contraction_spec.hpp"

namespace strop::gpu {

struct MmaSpec {
  ContractionSpec problem;
  int tile_m, tile_n, tile_k;
  int warps_m, warps_n;
  int stages;
  Walk a, b;       ///< With vectors of at least two elements.
  int out_vector;  ///< 1, 2, or 8 where B is read along the depth.
  bool split;
  bool scaled;  ///< A's fragments are multiplied by their images' factors on the way to the tensor cores.

  constexpr int threads() const { return warps_m * warps_n * warp_size; }
  constexpr int sums_per_thread() const { return tile_m * tile_n / threads(); }

  constexpr int resident_blocks() const {
    const int loads = (tile_m / a.vector + tile_n / b.vector) * tile_k / threads();
    const int registers =
        sums_per_thread() * 3 / 2 + (problem.windows + 1) * (problem.wide ? 2 : 1) * loads + (scaled ? 72 : 48);
    return 512 / smaller(round_up(registers, 8), 256) * 4 / (warps_m * warps_n);
  }

  constexpr int stage_bytes() const { return (tile_m + tile_n) * tile_k * size_of(problem.a); }
  constexpr int shared_bytes() const { return stages * stage_bytes(); }
};

}  // namespace strop::gpu
