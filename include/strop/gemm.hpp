#pragma once

#include <optional>

#include "strop/epilogue.hpp"
#include "strop/problem.hpp"

namespace strop {

/// `d = activation(alpha * a * b + beta * c + bias)`, with shapes as `numpy.matmul` takes them.
///
/// A and B may also be e4m3, e5m2, i8 or u8, and then stand for `(value - zero) * scale`. The shape of a scale gives
/// the block that each of its elements serves: {}, {m, 1} and {1, n}, or such as {m, k / 128} and {k / 128, n / 128}.
struct STROP_API Gemm {
  Tensor a{};                 ///< batch..., m, k
  Tensor b{};                 ///< batch..., k, n
  std::optional<Tensor> c{};  ///< Broadcasts to `d`. By default, if beta is not 0, laid out as `d`, which it may be.
  std::optional<Tensor> d{};  ///< batch..., m, n. By default packed and row-major, with the type of `a`; if that has 8
                              ///< bits, f32, or i32 for a bare product of integers.
  float alpha = 1;
  std::optional<float> beta{};  ///< By default 1 with `c` and 0 without. With 0, `c` is never read.
  Epilogue epilogue{};          ///< A bias for each column and an activation.
  bool tf32 = false;            ///< Allows f32 inputs to be rounded to TF32.
  std::optional<Tensor> a_scale{};
  std::optional<Tensor> b_scale{};
  std::optional<Tensor> a_zero{};  ///< Of the type of `a`, and in the blocks of its scale.
  std::optional<Tensor> b_zero{};
  /// `b` is u8 and k / 2 by n, with two 4-bit codes in a byte, the first in the low half. `b_zero` is then below 128,
  /// and by default 8. The fast kernels need the depth contiguous.
  bool packed = false;
  Dims a_block{};  ///< Rows and columns, for a scale whose shape leaves them in doubt.
  Dims b_block{};

  /// The tensor `d`, given or inferred.
  Tensor output() const;
  /// Validates.
  operator Problem() const;
  void describe(detail::Parts& parts) const;
};

/// The addresses of element 0 of a GEMM's operands, on the plan's device.
struct GemmArguments {
  const void* a = nullptr;
  const void* b = nullptr;
  const void* c = nullptr;
  const void* bias = nullptr;
  void* d = nullptr;
  const void* prepared = nullptr;  ///< What `Plan::prepare` filled, where `prepared_bytes()` is not 0.
  std::optional<float> alpha{};    ///< Replaces the problem's for this run.
  std::optional<float> beta{};     ///< Likewise. A plan made for beta = 0 takes no other value.
  const void* a_scale = nullptr;
  const void* b_scale = nullptr;
  const void* a_zero = nullptr;
  const void* b_zero = nullptr;
  const void* ends = nullptr;  ///< Of a `GroupedGemm`.
  const void* rows = nullptr;
};

/// A product for each expert: the rows of `d` up to `ends[0]` come from `b[0]`, those from there to `ends[1]` from
/// `b[1]`, and those after the last end are zeros. The ends are read on the device. Types and scales are as in `Gemm`.
struct STROP_API GroupedGemm {
  Tensor a{};                    ///< rows, k
  Tensor b{};                    ///< groups, k, n
  Tensor ends{};                 ///< groups, in i32. A group is empty if its end falls, and stops at the last row.
  std::optional<Tensor> rows{};  ///< In i32 or i64: for each row of `d`, that of `a`. Out of range, it gives zeros.
  std::optional<Tensor> d{};
  Activation activation = Activation::none;
  float slope = 0.01F;
  bool gated = false;  ///< The columns come in pairs, and each gives one output, `activation(first) * second`.
  std::optional<Tensor> a_scale{};
  std::optional<Tensor> b_scale{};
  std::optional<Tensor> b_zero{};
  bool packed = false;

  Tensor output() const;
  operator Problem() const;
  void describe(detail::Parts& parts) const;
};

}  // namespace strop
