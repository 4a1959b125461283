// Operations that move elements or count them. They take f32, f16, bf16, booleans and the integers that i64 holds.
// Indices are i32 or i64, and a negative one counts from the end.
#pragma once

#include <optional>

#include "strop/problem.hpp"

namespace strop {

/// As `numpy.take`: the dimensions of `indices` replace the axis. With axis 0 it looks up embeddings. An index that is
/// out of range gives zeros.
struct STROP_API Gather {
  Tensor x{};
  Tensor indices{};
  std::int64_t axis = 0;
  bool elements = false;  ///< As `numpy.take_along_axis` instead: both have one rank, and broadcast off the axis.
  std::optional<Tensor> y{};

  /// The tensor `y`, given or inferred.
  Tensor output() const;
  /// Validates.
  operator Problem() const;
  void describe(detail::Parts& parts) const;
};

/// `y` is `x` with `updates` at the `indices` of an axis. Of equal indices the last wins, and one that is out of range
/// is left out. Where `y` is `x` itself, as with a key cache, only the updates are written.
struct STROP_API Scatter {
  Tensor x{};
  Tensor indices{};  ///< One for each update along the axis; or of the rank of `updates`, to whose shape it broadcasts.
  Tensor updates{};  ///< Off the axis it has the shape of `x`.
  std::int64_t axis = 0;
  std::optional<Tensor> y{};

  Tensor output() const;
  operator Problem() const;
  void describe(detail::Parts& parts) const;
};

/// They mean what NumPy's modes of these names do.
enum class PadMode { constant, reflect, edge, wrap };

/// The lists are for the last dimensions of `x`, in order. A negative amount cuts.
struct STROP_API Pad {
  Tensor x{};
  Dims before{};
  Dims after{};  ///< By default the same.
  PadMode mode = PadMode::constant;
  float value = 0;
  std::optional<Tensor> y{};

  Tensor output() const;
  operator Problem() const;
  void describe(detail::Parts& parts) const;
};

/// `count` integers at even distances.
struct STROP_API Range {
  std::int64_t count = 0;
  std::int64_t start = 0;
  std::int64_t step = 1;
  std::optional<Tensor> y{};  ///< In i32, or by default in i64.

  Tensor output() const;
  operator Problem() const;
  void describe(detail::Parts& parts) const;
};

/// The sum up to each element of an axis, that one included. By default the sums of integers and booleans are i64.
struct STROP_API Cumsum {
  Tensor x{};
  std::int64_t axis = -1;
  std::optional<Tensor> y{};

  Tensor output() const;
  operator Problem() const;
  void describe(detail::Parts& parts) const;
};

/// The addresses of element 0 of a gather's or a scatter's operands, on the plan's device.
struct IndexArguments {
  const void* x = nullptr;
  const void* indices = nullptr;
  const void* updates = nullptr;
  void* y = nullptr;
};

}  // namespace strop
