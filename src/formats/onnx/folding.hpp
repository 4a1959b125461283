// The arithmetic on shapes that exporters leave in a graph is done at once, since later shapes depend on it.
#pragma once

#include "problem/description.hpp"

namespace strop::formats::onnx {

/// A `long double` holds any i64.
using Numbers = std::vector<long double>;

/// A small tensor whose values are known, in row-major order.
struct Known {
  static constexpr std::int64_t most_elements = 4096;

  DType dtype;
  Dims shape;
  Numbers numbers;
};

Dims broadcast_shape(const Dims& first, const Dims& second);

/// The result of a graph's node. Nothing if that would be large, or is for a kernel to compute.
std::optional<Known> folded(const detail::Description& node, std::span<const Known* const> operands);

}  // namespace strop::formats::onnx
