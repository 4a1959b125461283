// Where the Hopper kernel's sums go, and by which way.
#pragma once

#include "common/contraction.hpp"
#include "cuda/hopper/tensor_map.hpp"
#include "cuda/sm90_gemm/spec.hpp"

namespace strop::cuda::sm90 {

struct Product;

struct Output {
  Sm90Stores stores = Sm90Stores::elements;
  Boxed boxed{};
  Sm90Strides strides{};
  Sm90Strides addend_strides{};
  bool scattered = false;
  Sm90Addend addend = Sm90Addend::elements;  ///< The best way that its layout allows.
};

/// The problem's own output. There is none if threads would write it element by element across its channels, or if it
/// is a weight gradient whose columns have gaps.
std::optional<Output> direct_output(const Product& product);

/// A weight gradient's slices in the workspace.
Output partial_sums(const Product& product, int slices);

/// The one stride with which a tensor follows these axes, if there is one.
std::optional<std::int64_t> single_stride(std::span<const Axis> axes, std::int64_t Axis::*step);

}  // namespace strop::cuda::sm90
