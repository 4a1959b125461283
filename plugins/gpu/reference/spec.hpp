#pragma once

#include "common/exact.hpp"
#include "gpu/device/epilogue_spec.hpp"
#include "strop/plugin/statistics.hpp"

namespace strop::gpu {

/// A convolution has one of three directions.
enum class ReferenceKind : char { forward, data, weight, gemm };

struct ReferenceSpec {
  ReferenceKind kind;
  DType a;
  DType b;
  bool gated, scaled, affine, summarised;
};

/// Each thread of a GEMM takes this many rows, which share its loads of B.
constexpr int reference_rows(bool gated) { return gated ? 8 : 16; }

/// A GEMM's tensors are padded with leading dimensions to the full rank, and a convolution's to three spatial ones.
struct ReferenceTensor : ExactTensor {
  i64 shape[exact_rank];
};

struct ReferenceParams {
  ReferenceTensor a, b, addend, out;
  i64 threads;
  i64 stride[3], padding[3], dilation[3];
  i64 groups;
  ExactTensor scale, bias;
  ExactTensor vectors[Program::most_operands];  ///< The program's operands. One that is absent here is the addend.
  Op activation;
  bool adds, addend_after_activation;
  double alpha, beta, slope;
  Program program;
  plugin::Tolerance tolerance;
  ExactTensor a_scale;
  const float* a_affine;
  Op a_activation;
  ReferenceTensor statistics;
  DType rounded;  ///< The type that the output has in the problem that is checked.
};

}  // namespace strop::gpu
