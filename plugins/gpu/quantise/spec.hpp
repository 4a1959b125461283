#pragma once

#include "gpu/device/nest.hpp"

namespace strop::gpu {

struct QuantiseSpec {
  static constexpr int threads = 256;
  static constexpr int held = 4;  ///< The vectors that a thread has in flight.

  DType x, y, scale;
  bool is_given;
  int vector;
  int team;       ///< The threads that share a part of a block.
  bool resident;  ///< They hold it all, and so read it once.
  bool split;     ///< A block has several parts.
  bool one_row;   ///< It has no more.
};

struct QuantiseParams {
  const void* x;
  void *y, *scale;
  float* partials;  ///< The largest magnitude of each part.
  i64 columns, block_rows, block_vectors;
  i64 across, blocks, parts, part_vectors;
  i64 x_stride, y_stride;
  Nest<2> rows;
  Nest<1> scales;
};

}  // namespace strop::gpu
