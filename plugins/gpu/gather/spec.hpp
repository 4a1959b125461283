#pragma once

#include "gpu/device/nest.hpp"
#include "strop/plugin/positions.hpp"

namespace strop::gpu {

enum class GatherKind : char { gather, pad, range };

struct GatherSpec {
  static constexpr int threads = 256;

  GatherKind kind;
  DType indices;
  plugin::Border border;
  int size;    ///< Of an element, in bytes.
  int vector;  ///< The neighbours of one access.
  int unroll;  ///< The accesses that a thread has in flight.
  bool checked = false;
};

/// Lists run from the innermost dimension outwards, and that one counts vectors.
struct GatherParams {
  enum Tensor { y, x, indices, count };

  Nest<count> nest;
  void* tensors[count];
  i64 sizes[nest_rank];   ///< Of a pad's x; or first that of a gather's axis.
  i64 before[nest_rank];  ///< Or first a range's start.
  i64 step;               ///< Along a gather's axis, or of a range.
  i64 fill;
};

}  // namespace strop::gpu
