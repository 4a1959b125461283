#pragma once

#include "gpu/merge/operands_spec.hpp"

namespace strop::gpu {

struct MergeReferenceParams {
  MergeOperands operands;
  DType key;
  int value_bytes;
  bool descending;
};

}  // namespace strop::gpu
