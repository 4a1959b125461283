#pragma once

#include "gpu/reference/spec.hpp"

namespace strop::gpu {

/// One binary serves every problem.
struct PointwiseReferenceSpec {};

struct PointwiseReferenceParams {
  ReferenceTensor x, scale, variance, bias, out, magnitude;
  i64 count;
  int rank;
  Activation activation;
  double alpha, epsilon, slope;
};

}  // namespace strop::gpu
