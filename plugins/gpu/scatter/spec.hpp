#pragma once

#include "gpu/device/nest.hpp"
#include "strop/plugin/positions.hpp"

namespace strop::gpu {

struct ScatterSpec {
  static constexpr int threads = 128;

  DType indices;
  int size;    ///< Of an element, in bytes.
  int vector;  ///< The neighbours of one access.
  int unroll;  ///< The accesses that a lane has in flight.
  bool checked;
};

/// A set is a place in the dimensions along which the indices vary. One index moves a whole slice of the others.
struct ScatterParams {
  enum Tensor { y, x, updates, indices, count };

  Nest<2> all;  ///< Of y and x.
  Nest<count> sets, slice;
  void* tensors[count];
  i64 steps[count];  ///< Along the axis.
  i64 size, updates_in_set;
  i64 pieces;  ///< Of a slice. A warp takes each.
};

}  // namespace strop::gpu
