#pragma once

#include "gpu/shared/attention_spec.hpp"

namespace strop::gpu {

struct MmaAttentionSpec {
  AttentionForm form;
  int tile_m, tile_n;
  int warps;

  constexpr int threads() const { return warps * warp_size; }
  constexpr int warp_rows() const { return tile_m / warps; }
  constexpr int query_bytes() const { return tile_m * 2 * form.padded_depth(); }
  constexpr int shared_bytes() const { return query_bytes() + 2 * tile_n * 2 * (form.padded_depth() + form.slice()); }
};

}  // namespace strop::gpu
