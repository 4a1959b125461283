#pragma once

#include <optional>

#include "strop/epilogue.hpp"
#include "strop/problem.hpp"

namespace strop {

/// Where the queries stand among the keys. With `top_left` the first query is at the first key, and with
/// `bottom_right` the last is at the last key of its sequence. A query then sees no later key.
enum class Causal { none, top_left, bottom_right };

/// `y = softmax(q @ k^T * scale + mask) @ v`. Tensors are batch, heads, length, depth, and may lack the first one or
/// two. Each head of `k` and `v` serves an equal run of the heads of `q`. A key that a query does not see has no effect
/// on it, whatever its values, and a query that sees none gives zeros.
struct STROP_API Attention {
  Tensor q{};
  Tensor k{};
  Tensor v{};
  /// It broadcasts to batch, heads, queries, keys. Booleans are true for the keys that are seen, and floats are added.
  std::optional<Tensor> mask{};
  Causal causal = Causal::none;
  std::optional<float> scale{};  ///< By default one over the root of the depth.
  std::int64_t window = 0;       ///< If not 0, a query sees only the keys that are fewer than this many places away.
  /// In i32 or i64: how many keys each sequence has. They are read on the device.
  std::optional<Tensor> lengths{};
  /// In i32 or i64: for each sequence, its pages in order. `k` and `v` then have pages in place of a batch. A page that
  /// they lack reads as zeros.
  std::optional<Tensor> pages{};
  std::optional<Tensor> y{};      ///< By default packed, with the type and the order of `q`.
  EpilogueOperand log_sum_exp{};  ///< A further output, of each query's scores. It is in f32. `true`: packed.

  /// The tensor `y`, given or inferred.
  Tensor output() const;
  /// Validates.
  operator Problem() const;
  void describe(detail::Parts& parts) const;
};

/// The addresses of element 0 of the operands, on the plan's device.
struct AttentionArguments {
  const void* q = nullptr;
  const void* k = nullptr;
  const void* v = nullptr;
  const void* mask = nullptr;
  const void* lengths = nullptr;
  const void* pages = nullptr;
  void* y = nullptr;
  void* log_sum_exp = nullptr;
};

}  // namespace strop
