#pragma once

#include "gpu/device/common.hpp"

namespace strop::gpu {

/// What tells a grouped GEMM's kernel its rows.
struct Groups {
  const int* ends;
  const void* rows;
  i64 stride, rows_stride;
  int count, source_rows;
};

}  // namespace strop::gpu
