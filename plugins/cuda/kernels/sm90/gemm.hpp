#pragma once

#include "cuda/kernels/common.hpp"
#include "cuda/kernels/sm90/tensor_map.hpp"

namespace strop::cuda {

struct Sm90Spec {
  DType input;
  int windows;              ///< The dimensions of an im2col operand; 0 where A is a plain matrix.
  bool a_across, b_across;  ///< The operand's depth is its outer dimension.
  int tile_m, tile_n, tile_k;
  int consumers;       ///< Warpgroups that multiply.
  bool pingpong;       ///< They take whole tiles in turn, instead of a share of each.
  bool split;          ///< The blocks of a cluster share one tile's depth.
  bool box_stores;     ///< The copy engine can write the output; else threads do.
  bool paired_addend;  ///< Two neighbouring columns of the addend can be loaded at once.
  bool repacks;        ///< An input needs copying first, by a kernel of its own.
  EpilogueSpec epilogue;

  static constexpr int most_stages = 16;

  constexpr int threads() const { return consumers * 128 + warp_size; }
  constexpr int consumer_rows() const { return pingpong ? tile_m : tile_m / consumers; }
  constexpr int sums_per_thread() const { return consumer_rows() * tile_n / 128; }
  constexpr int row_bytes() const { return tile_k * size_of(input); }

  /// As many as the registers allow, each quarter of a multiprocessor having 512 for each lane.
  constexpr int resident_blocks() const {
    const int registers = round_up(sums_per_thread() + (epilogue.has_addend || epilogue.has_scale ? 56 : 40), 8);
    return smaller(4, 512 / smaller(registers, 168) * 4 / (threads() / warp_size));
  }

  // Each warp stages its 16 rows of the output in chunks. Those of 64 or 128 bytes a row are swizzled.
  constexpr int chunk_bytes() const {
    const int bytes = tile_n * size_of(epilogue.out);
    return bytes % 128 == 0 ? 128 : bytes % 64 == 0 ? 64 : bytes;
  }
  constexpr int chunk_columns() const { return chunk_bytes() / size_of(epilogue.out); }
  constexpr int chunk_slots() const {
    return chunk_bytes() > 128 ? 1 : smaller(256 / chunk_bytes(), consumer_rows() / 64 * tile_n / chunk_columns());
  }
  constexpr int staging_bytes() const { return split ? 0 : consumers * 64 * chunk_slots() * chunk_bytes(); }
};

/// The order of the tiles. A cluster's tiles count as one, and they are walked down each column of a band of rows, so
/// that the blocks running at one time share operands in L2.
struct Sm90Schedule {
  int work_count;
  int clusters;  ///< In the grid.
  Divisor per_batch, inner_batches;
  Divisor per_band, band_rows, last_band_rows;
  int whole_bands;
  int cluster_m, cluster_n;  ///< At most one is 2: the pair shares B, or A.
};

/// The steps of the depth: a convolution's taps from the innermost dimension outwards, and channels within each.
struct Sm90Depth {
  int steps;
  int splits, steps_per_split;
  Divisor channel_steps;
  Divisor taps[3];
  int dilation[3];
};

/// Turns a row into a pixel. Lists run from the innermost dimension outwards.
struct Sm90Pixels {
  Divisor extent[3];
  int stride[3], padding[3];
  int channels_per_batch;
};

/// Offsets in shared memory, where the stages of A come first.
struct Sm90Layout {
  int stages;
  int a_rows;  ///< Fewer than the tile's where the whole problem has fewer.
  int b, staging, barriers;
  bool resident;  ///< B is loaded with the block's first tile, and stays.
};

struct Sm90Strides {
  i64 row, column, inner_batch, outer_batch;
};

/// The third coordinate of every map is the outer batch index or the filter tap, and the fourth the inner batch index.
struct Sm90Params {
  TensorMap a, b, out;
  Sm90Schedule schedule;
  Sm90Depth depth;
  Sm90Pixels pixels;
  Sm90Layout layout;
  int m, n;
  int columns_per_batch;
  int prefetch_steps, prefetch_stride;
  Sm90Strides out_strides, addend_strides;
  EpilogueParams epilogue;
};

}  // namespace strop::cuda
