#pragma once

#include "gpu/device/common.hpp"

namespace strop::gpu {

/// The rows or the columns of the matrix, and where they lie in the strided tensor.
struct CopySide {
  static constexpr int most_axes = 4;

  int count;        ///< Those that the tensor has. The matrix holds zeros beyond them.
  int tile;         ///< Those of a block.
  int tile_stride;  ///< From one to the next in shared memory, in bytes.
  int rank;
  Divisor sizes[most_axes];  ///< Innermost first.
  i64 strides[most_axes];    ///< In bytes.
};

/// A copy between a tensor with any strides and a packed matrix.
struct CopyJob {
  char* tensor;
  char* matrix;
  i64 pitch;         ///< Of the matrix, in bytes.
  i64 matrix_bytes;  ///< Its buffer ends on the next multiple of 16.
  int tiles;
  Divisor column_tiles;
  Divisor row_vectors;  ///< Of a tile. One with whole rows counts as a single long row.
  int tile_vectors;

  bool along_rows;  ///< Which side is `along`.
  CopySide along;   ///< Neighbouring threads follow this one, which lies closer in the tensor.
  CopySide across;  ///< Each thread steps through this one.
  Divisor lanes;    ///< Threads along.
  Divisor lines;    ///< Threads across.
  int steps;
  int swizzle_shift;  ///< Brings the bits of an offset in the tile that tell lanes apart to those of its vector.
  int access_bytes;   ///< Of each load or store in the tensor.
  int access_elements;
  int piece_bytes;  ///< The parts of an access that stay together in the matrix.
};

struct CopyParams {
  static constexpr int threads = 128;
  static constexpr int most_jobs = 5;
  static constexpr int most_across = 512;
  static constexpr int tile_bytes = 8192;
  static constexpr int shared_bytes = tile_bytes + most_across * sizeof(i64);

  /// The accesses that each thread has in flight.
  static constexpr int steps(int access_bytes) { return smaller(tile_bytes / threads / access_bytes, 16); }

  CopyJob jobs[most_jobs];
};

}  // namespace strop::gpu
