#pragma once

#include "gpu/device/common.hpp"

namespace strop::gpu {

/// A convolution has one of three directions.
enum class ReferenceKind : char { forward, data, weight, gemm };

struct ReferenceSpec {
  ReferenceKind kind;
  DType a;
  DType b;
};

/// A GEMM's tensors are padded with leading dimensions to this rank, and a convolution's to three spatial ones.
inline constexpr int reference_rank = 16;

/// Each thread of a GEMM takes this many rows, which share its loads of B.
inline constexpr int reference_rows = 16;

struct ReferenceTensor {
  void* data;  ///< Null if absent.
  DType dtype;
  i64 shape[reference_rank];
  i64 strides[reference_rank];
};

struct ReferenceParams {
  ReferenceTensor a, b, scale, bias, addend, out;
  float* magnitude;  ///< Laid out as `out`, or null.
  i64 threads;
  i64 stride[3], padding[3], dilation[3];
  i64 groups;
  Activation activation;
  bool addend_after_activation;
  double alpha, beta, slope;
};

}  // namespace strop::gpu
