#pragma once

#include "gpu/shared/attention_spec.hpp"

namespace strop::gpu {

struct GeneralAttentionSpec {
  static constexpr int tile_n = 32, warps = 4;

  AttentionForm form;
  int lanes;  ///< Of a fragment.
  int tile_m;
  int chunk;  ///< Of the depth, which is staged this much at a time.
  /// The neighbours along the depth that a thread loads. With 0 there are none, and threads take neighbouring rows.
  int query_width, key_width, value_width;

  constexpr int threads() const { return warps * lanes; }
  constexpr int warp_rows() const { return tile_m / warps; }
  /// In floats. The gap keeps neighbouring rows in different banks.
  static constexpr int pitch(int columns) { return columns + 4; }
  constexpr int shared_bytes() const {
    return 4 * ((tile_m + tile_n) * pitch(chunk) + tile_n * pitch(form.slice()) + tile_m * pitch(tile_n));
  }
};

}  // namespace strop::gpu
