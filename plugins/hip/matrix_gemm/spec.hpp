#pragma once

#include "hip/matrix/staging_spec.hpp"

namespace strop::gpu {

struct MatrixGemmSpec {
  ContractionSpec problem;
  int tile_m, tile_n, tile_k;
  int waves_m, waves_n;
  int lanes;
  int chiplets;
  Walk a, b;
  int out_vector;  ///< 1, 2 or 4.
  bool split;

  constexpr int threads() const { return waves_m * waves_n * lanes; }
  constexpr StagingPlan a_plan() const { return {a, tile_m, tile_k, threads()}; }
  constexpr StagingPlan b_plan() const { return {b, tile_n, tile_k, threads()}; }
  constexpr int stage_bytes() const { return a_plan().bytes() + b_plan().bytes(); }
  constexpr int shared_bytes() const { return 2 * stage_bytes(); }
};

}  // namespace strop::gpu
