#pragma once

#include "gpu/device/exact.hpp"

namespace strop::gpu {

struct RmsNormReferenceParams {
  ExactTensor x, weight, y, inverse_deviation;
  float* magnitude;
  float* inverse_deviation_magnitude;
  i64 shape[exact_rank];
  i64 rows, columns;
  int row_rank;
  double eps;
};

}  // namespace strop::gpu
