// The RMS norm, read from its tensors into a plain struct.
#pragma once

#include "strop/plugin/problem.hpp"

namespace strop::plugin {

/// `y = x / sqrt(mean(x * x) + eps) * weight` along the last of at least two dimensions. The mean of nothing is 0.
/// `x` may be `y`.
struct RmsNorm {
  Operand x;
  std::optional<Operand> weight;
  Operand y;
  std::optional<Operand> inverse_deviation;  ///< Without the last dimension.
  Scalar eps;

  explicit RmsNorm(const Problem& problem)
      : x(problem.operand("x")),
        weight(problem.find("weight")),
        y(problem.operand("y")),
        inverse_deviation(problem.find("inverse_deviation")),
        eps(problem.scalar("eps", 0)) {}

  std::size_t row_rank() const { return x.shape.size() - 1; }
  std::int64_t columns() const { return x.shape.back(); }
  std::int64_t rows() const {
    std::int64_t product = 1;
    for (std::size_t dim = 0; dim < row_rank(); ++dim) product *= x.shape[dim];
    return product;
  }

  /// Where a row starts in `x`, `y` or `inverse_deviation`.
  std::int64_t start_of(const Tensor& tensor, std::int64_t row) const {
    std::int64_t offset = 0;
    for (std::size_t dim = row_rank() - 1; dim > 0; row /= x.shape[dim--])
      offset += row % x.shape[dim] * tensor.strides[dim];
    return offset + row * tensor.strides[0];
  }
};

}  // namespace strop::plugin
