// A merge's tensors, as its kernels get them.
#pragma once

#include "gpu/device/common.hpp"

namespace strop::gpu {

struct MergeArray {
  void* data;
  i64 stride;
};

/// The keys or the values.
struct MergeColumn {
  MergeArray first, second, out;
};

struct MergeOperands {
  MergeColumn keys, values;
  i64 size1, size2;
};

}  // namespace strop::gpu
