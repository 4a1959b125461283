// Brings rows of 16-bit elements into shared memory, with zeros for their padding, whatever their alignment.
#pragma once

#include "gpu/shared/direct.cuh"

namespace strop::gpu {

/// What a thread stages at once.
struct Piece {
  const u16* from;
  void* to;
  int column;  ///< Of its first element. It may lie before the row or beyond it.
  int width;   ///< Of the row; 0 if all of that is padding.

  __forceinline__ bool has(int element) const { return static_cast<u32>(column + element) < static_cast<u32>(width); }
};

/// `locate(index)` gives each of `count` pieces. Rows start and end on multiples of `vector` elements. If that is too
/// few for `cp.async`, the pieces are gathered in registers, a batch at a time so that their latencies overlap.
template <int vector, int threads, class Locate>
__forceinline__ void stage_rows(int count, Locate locate) {
  if constexpr (vector > 1) {
#pragma unroll 2
    for (int index = threadIdx.x; index < count; index += threads) {
      const Piece piece = locate(index);
      isa::copy_async<2 * vector>(piece.to, piece.from, piece.has(0));
    }
  } else {
    constexpr int batch = 3;
#pragma unroll 1
    for (int first = threadIdx.x; first < count; first += batch * threads) {
      u32 elements[batch][8] = {};
      void* targets[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        const Piece piece = locate(smaller(first + i * threads, count - 1));
        targets[i] = piece.to;
#pragma unroll
        for (int j = 0; j < 8; ++j) {
          if (piece.has(j)) elements[i][j] = isa::load_global(piece.from + j);
        }
      }
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        Vector<u32, 4> words;
#pragma unroll
        for (int j = 0; j < 4; ++j) words.at[j] = elements[i][2 * j] + (elements[i][2 * j + 1] << 16);
        if (first + i * threads < count) *static_cast<Vector<u32, 4>*>(targets[i]) = words;
      }
    }
  }
}

}  // namespace strop::gpu
