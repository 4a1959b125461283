#pragma once

#include "gpu/device/common.hpp"

namespace strop::gpu {

struct TileCorner {
  int row, column;
  int inner_batch, outer_batch;
};

/// The order in which a persistent grid takes its tiles. A cluster's tiles count as one, and they are walked down each
/// column of a band of rows, so that the blocks running at one time share operands in L2.
struct TileSchedule {
  int work_count;
  int clusters;  ///< In the grid.
  Divisor per_batch, inner_batches;
  Divisor per_band, band_rows, last_band_rows;
  int whole_bands;
  int cluster_m, cluster_n;  ///< 1, 2 or 4. The blocks down a cluster share B, and those across it A.

  /// For a batch of `down` by `across` clusters' tiles.
  constexpr void arrange(int down, int across, int band) {
    per_batch = Divisor(i64{down} * across);
    per_band = Divisor(i64{band} * across);
    band_rows = Divisor(band);
    last_band_rows = Divisor(down % band);
    whole_bands = down / band;
  }

  /// A block's place in its cluster.
  constexpr int down_cluster(int rank) const { return rank & (cluster_m - 1); }
  constexpr int across_cluster(int rank) const { return rank >> cluster_m / 2 & (cluster_n - 1); }

  template <int tile_m, int tile_n>
  constexpr TileCorner tile(int work, int rank) const {
    const auto [batch, within_batch] = per_batch.divide(work);
    const auto [outer_batch, inner_batch] = inner_batches.divide(batch);
    const auto [band, within_band] = per_band.divide(within_batch);
    const auto [across, down] = (band < whole_bands ? band_rows : last_band_rows).divide(within_band);
    return {((band * band_rows.value + down) * cluster_m + down_cluster(rank)) * tile_m,
            (across * cluster_n + across_cluster(rank)) * tile_n, inner_batch, outer_batch};
  }
};

}  // namespace strop::gpu
