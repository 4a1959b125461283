#pragma once

#include <optional>

#include "strop/epilogue.hpp"
#include "strop/problem.hpp"

namespace strop {

/// `d = activation(alpha * a * b + beta * c + bias)`, with shapes as `numpy.matmul` takes them.
struct STROP_API Gemm {
  Tensor a{};                 ///< batch..., m, k
  Tensor b{};                 ///< batch..., k, n
  std::optional<Tensor> c{};  ///< Broadcasts to `d`. By default, if beta is not 0, laid out as `d`, which it may be.
  std::optional<Tensor> d{};  ///< batch..., m, n. By default packed and row-major, with the type of `a`.
  float alpha = 1;
  std::optional<float> beta{};  ///< By default 1 with `c` and 0 without. With 0, `c` is never read.
  Epilogue epilogue{};          ///< A bias for each column and an activation.
  bool tf32 = false;            ///< Allows f32 inputs to be rounded to TF32.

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
};

}  // namespace strop
