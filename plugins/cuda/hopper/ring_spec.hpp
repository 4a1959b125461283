#pragma once

namespace strop::cuda {

/// A stage of a ring is some rows of A and a tile of B.
struct RingSpec {
  int a_row_bytes;
  int b_bytes;
  int readers;      ///< The warps of a block that read each stage.
  bool may_share;   ///< The blocks of a cluster may fill each other's stages.
  int copiers = 0;  ///< The threads that fill a stage beside the copy engine.
};

/// Offsets in shared memory, where the stages of A come first.
struct RingLayout {
  static constexpr int barrier_bytes = 16;  ///< For each stage.

  int stages;
  int a_rows;  ///< Fewer than the tile's where the whole problem has fewer.
  int b, barriers;
  int resident;  ///< Whether B is loaded with the block's first tile, and stays.
};

}  // namespace strop::cuda
