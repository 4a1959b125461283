// The problems that the conformance suite runs: typical ones that the fast families take, and seeded random ones.
#pragma once

#include "strop/strop.hpp"

namespace strop::test {

/// A 2-D layer in f16, channels last, with constant weights, a bias, a residual and ReLU. Most cases share those, since
/// each other choice costs a GPU a compilation.
struct Layer {
  std::int64_t n = 2;
  std::int64_t c = 64;
  std::int64_t k = 64;
  std::int64_t h = 5;
  std::int64_t w = 6;
  std::int64_t filter = 3;  ///< The padding is half of it.
  std::int64_t stride = 1;
  std::int64_t groups = 1;

  Conv conv(DType dtype = f16) const;
};

/// A GEMM in f16 with C, a bias and ReLU.
struct Product {
  std::int64_t m = 77;
  std::int64_t n = 136;
  std::int64_t k = 88;
  std::string_view layout = "nt";

  Gemm gemm(DType dtype = f16) const;
};

/// Dense first; then pointwise, depthwise, small groups and a stem. Each leaves partial tiles.
std::vector<Layer> typical_layers();
std::vector<Product> typical_products();

/// Even seeds give what models run: 16 bits, channels last, packed, aligned, in multiples of 8. Odd ones give anything.
Conv random_conv(int seed);
Gemm random_gemm(int seed);
/// Of the first seeds whose convolutions are quick for the reference.
std::vector<Conv> small_random_convs(std::size_t count);

/// The gradients of a convolution without its epilogue, and the transposed convolution back to its input with it.
ConvBackwardData backward_data(const Conv& conv);
ConvBackwardWeight backward_weight(const Conv& conv);
ConvTranspose transposed(const Conv& conv);

/// The tensor with `gap` unused elements after each run along dimension `dim`'s stride.
Tensor with_gap(Tensor tensor, std::size_t dim, std::int64_t gap);
/// The tensor, one element off full alignment.
Tensor misaligned(Tensor tensor);

}  // namespace strop::test
