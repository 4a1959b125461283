// What the portable kernels for scaled and grouped GEMMs share.
#pragma once

#include "gpu/device/epilogue_spec.hpp"
#include "gpu/device/groups.hpp"
#include "gpu/device/nest.hpp"

namespace strop::gpu {

struct FactorForm {
  DType type;
  bool packed, has_scale, has_zero;
  bool deep;  ///< Those change along the depth.
  DType scale;

  constexpr int bits() const { return packed ? 4 : info_of(type).bits; }
};

struct ScaledForm {
  FactorForm a, b;
  bool integers;         ///< The sums are, until the scales meet them.
  bool writes_integers;  ///< There is then no epilogue.
  bool grouped, gathers;
  DType indices;
  EpilogueSpec epilogue;
};

/// The tensors by number. A factor's values are followed by its scales and its zero points.
enum ScaledTensor { scaled_a, scaled_b = 3, scaled_addend = 6, scaled_out, scaled_tensors };

struct ScaledParams {
  struct Matrix {
    const void* data;
    i64 line_stride, depth_stride;  ///< Of the addend and the output, those of rows and columns.
  };

  struct Block {
    i64 lines, depth;
    Divisor by_depth;  ///< The same, for kernels whose depths have 31 bits.
  };

  Matrix matrices[scaled_tensors];
  Block a_block, b_block;
  i64 m, n, k;
  i64 down, across, tiles;
  Groups groups;
  EpilogueParams epilogue;
  Nest<scaled_tensors> batches;
};

}  // namespace strop::gpu
