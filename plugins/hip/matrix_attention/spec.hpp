#pragma once

#include "gpu/shared/attention_spec.hpp"
#include "hip/generation_spec.hpp"
#include "hip/matrix/staging_spec.hpp"

namespace strop::gpu {

struct MatrixAttentionSpec {
  AttentionForm form;
  hip::Generation generation;
  int tile_m, tile_n;
  int waves;

  constexpr int threads() const { return waves * hip::lanes_of(generation); }
  constexpr int wave_rows() const { return tile_m / waves; }
  constexpr int depth() const { return round_up(form.depth, hip::depth_of(generation)); }

  constexpr StagingPlan queries() const { return {{true, 8}, tile_m, depth(), threads()}; }
  constexpr StagingPlan keys() const { return {{true, 8}, tile_n, depth(), threads()}; }
  /// Their lines are their columns, and their depth the keys.
  constexpr StagingPlan values() const { return {{false, 8}, form.slice(), tile_n, threads()}; }
  constexpr int shared_bytes() const { return queries().bytes() + keys().bytes() + values().bytes(); }
};

}  // namespace strop::gpu
