#pragma once

#include "gpu/device/common.hpp"

namespace strop::gpu {

struct RmsNormSpec {
  DType x, weight, y;
  bool has_weight;
  int vector;       ///< The neighbours of one access. If more than one, the columns of each operand are packed.
  int row_threads;  ///< A power of two.
  int held;         ///< The vectors that each thread keeps in registers.
  bool streams;     ///< A row may be longer than that.

  constexpr int threads() const { return larger(row_threads, 128); }
  constexpr int rows() const { return threads() / row_threads; }
  constexpr int shared_bytes() const { return row_threads > warp_size ? threads() / warp_size * 4 : 0; }
};

/// Lists run from the innermost dimension of the rows outwards.
struct RmsNormParams {
  static constexpr int most_rank = 15;

  struct Rows {
    void* data;
    i64 column_stride;
    i64 strides[most_rank];
  };

  Rows x, y, inverse_deviation;
  const void* weight;
  i64 weight_stride;
  i64 sizes[most_rank];
  i64 rows, columns;
  int rank;
  DType inverse_type;
  float share;  ///< One over the columns.
  float eps;
};

}  // namespace strop::gpu
