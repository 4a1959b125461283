// A problem as the Hopper kernel sees it.
#pragma once

#include "common/contraction.hpp"
#include "cuda/families/sm90/tensor_map.hpp"
#include "cuda/kernels/sm90/gemm.hpp"

namespace strop::cuda::sm90 {

/// An input as the copy engine reads it.
struct Matrix {
  Boxed boxed{};  ///< Depth, then lines; or the other way round if `across`.
  bool across = false;
  std::optional<Boxed> source{};  ///< The caller's tensor, where `boxed` is a copy of it in the workspace.
  std::int64_t copy_bytes = 0;
};

struct Product {
  explicit Product(const plugin::Problem& problem);

  Contraction contraction;
  std::string refusal;  ///< Unless it is empty, what follows is incomplete.

  std::optional<plugin::Conv> im2col;  ///< Where A is not a plain matrix.
  Matrix a;
  Matrix b;
  Boxed out;
  Sm90Strides out_strides{};
  Sm90Strides addend_strides{};
  bool box_stores = false;
  bool paired_addend = false;

  std::int64_t m = contraction.m();
  std::int64_t n = contraction.n();
  std::int64_t channels = contraction.depth.back().size;  ///< A GEMM's whole depth.
  std::int64_t taps = 1;
  Axis inner_batch;
  Axis outer_batch;

  int element_bytes() const { return size_of(contraction.a.dtype); }
  std::int64_t batches() const { return inner_batch.size * outer_batch.size; }
  std::size_t workspace_bytes() const { return a.copy_bytes + b.copy_bytes; }

 private:
  std::string describe(const plugin::Problem& problem);
  std::string describe_inputs(const plugin::Problem& problem);
  std::string describe_output();
};

}  // namespace strop::cuda::sm90
