// What every kernel of attention knows. Its own Spec has a `form`, a `tile_m` and a `tile_n`.
#pragma once

#include "gpu/device/schedule.hpp"
#include "strop/plugin/band.hpp"

namespace strop::gpu {

struct AttentionForm {
  static constexpr int join_warps = 4;

  DType input, out;
  int depth, value_depth;
  int slices;       ///< Of the values' depth. Each is a tile of its own, which computes the scores again.
  int store_width;  ///< The neighbours that y lets a lane store at once.
  bool packs;       ///< A tile's rows take in all the heads that share their keys.
  bool banded, has_lengths, paged, has_logarithms;
  bool masked;
  DType mask;
  bool mask_has_rows;  ///< It differs between the rows of a tile.
  bool mask_repeats;   ///< It has fewer sequences than the batch.
  bool mask_is_dense;  ///< Its keys are neighbours.
  int mask_width;      ///< The keys that it lets a lane load at once.

  constexpr int padded_depth() const { return round_up(depth, 16); }
  constexpr int slice() const { return round_up(ceil_div(value_depth, slices), 16); }
  /// A part is what some of the keys give one row: its sums, and then its top and its total.
  constexpr int part_floats() const { return slice() + 4; }
};

/// Batch, head, row, column. A table has no heads and no rows.
struct Strided {
  void* data;
  i64 batch, head, row, column;
};

/// A sequence's heads come in packs. The rows of a pack go through its heads first, and then through the queries.
struct AttentionParams {
  Strided q, k, v, mask, lengths, pages, y, log_sum_exp;
  TileSchedule schedule;  ///< Its rows are packs, its columns tiles of rows, and its batches slices and splits.
  plugin::Band band;
  Divisor pack_heads, packs_in_sequence, packs_in_group, page_size, mask_period;
  Divisor rows;  ///< Of a pack.
  int all_rows, keys, page_count;
  int splits;    ///< Of the keys. If there are several, each leaves a part in the workspace.
  float* parts;  ///< [pack][row][slice][split]
  float scale;
  bool wide_lengths, wide_pages;  ///< In i64.
};

}  // namespace strop::gpu
