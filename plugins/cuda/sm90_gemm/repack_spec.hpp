#pragma once

#include "gpu/device/common.hpp"

namespace strop::cuda {

using namespace gpu;

/// Copies a batch of matrices to rows that start on 16 bytes. Strides are in elements.
struct RepackJob {
  const void* from;
  void* to;
  int blocks;           ///< 0 if there is nothing to do.
  int vectors;          ///< Of 16 bytes, in all.
  int width;            ///< Of a row, in elements.
  int pitch;            ///< Of the copy's rows, in vectors.
  bool by_column;       ///< Neighbouring threads take neighbouring rows, since those lie closer in the source.
  Divisor interleaved;  ///< Or so many matrices, as the taps of channels-first weights do.
  Divisor row_vectors, rows, inner_batches;
  i64 element_stride, row_stride, inner_batch_stride, outer_batch_stride;
};

struct RepackParams {
  static constexpr int threads = 256;
  static constexpr int vectors_per_thread = 2;

  RepackJob jobs[2];
};

}  // namespace strop::cuda
