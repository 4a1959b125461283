#pragma once

#include "gpu/device/exact.hpp"

namespace strop::gpu {

struct PointwiseReferenceParams {
  ExactTensor x, scale, variance, bias, out, operands[Program::most_operands];
  float* magnitude;
  i64 shape[exact_rank];
  i64 count;
  int rank;
  Op activation;
  double alpha, epsilon, slope;
  Program program;
  plugin::Tolerance tolerance;
};

}  // namespace strop::gpu
