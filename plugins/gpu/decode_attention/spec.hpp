#pragma once

#include "gpu/shared/attention_spec.hpp"

namespace strop::gpu {

struct DecodeAttentionSpec {
  static constexpr int tile_m = 16, tile_n = 16;

  AttentionForm form;
  int warps;
  int stages;  ///< Of each warp.

  constexpr int threads() const { return warps * warp_size; }
  constexpr int query_bytes() const { return tile_m * 2 * form.padded_depth(); }
  /// A warp's stages, which in the end hold its parts.
  constexpr int warp_bytes() const {
    return round_up(larger(stages * tile_n * 2 * (form.padded_depth() + form.slice()), tile_m * form.part_floats() * 4),
                    128);
  }
  constexpr int shared_bytes() const { return query_bytes() + warps * warp_bytes(); }
};

}  // namespace strop::gpu
