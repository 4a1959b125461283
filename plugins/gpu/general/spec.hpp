#pragma once

#include "gpu/shared/contraction_spec.hpp"

namespace strop::gpu {

struct GeneralSpec {
  ContractionSpec problem;
  int tile_m, tile_n, tile_k;
  int thread_m, thread_n;  ///< Each thread's sums, in multiples of 4.
  Walk a, b;
  int out_vector;  ///< 1 or 4; or 2 for a gated pair.
  bool split;

  constexpr int threads() const { return tile_m / thread_m * (tile_n / thread_n); }

  /// As many as leave room for the sums, the operands in flight and their addresses.
  constexpr int resident_blocks() const {
    const bool lean = problem.windows == 0 && !problem.wide && a.vector == 4 && b.vector == 4;
    const int sums = thread_m * thread_n;
    const int registers = lean && sums <= 64 ? 128 : sums <= 32 && !problem.wide ? 168 : 256;
    return 65536 / registers / threads();
  }

  /// Rows of a staged tile are one vector longer than the tile, which spreads transposing stores over the banks.
  static constexpr int pitch(int extent) { return extent + 4; }
  constexpr int stage_floats() const { return tile_k * (pitch(tile_m) + pitch(tile_n)); }
  constexpr int shared_bytes() const { return 2 * 4 * stage_floats(); }
};

}  // namespace strop::gpu
