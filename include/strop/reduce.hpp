// Reductions over some axes of a tensor. A NaN is kept by all, and counts as the largest value.
#pragma once

#include <optional>

#include "strop/problem.hpp"

namespace strop {

/// `norm` is the root of the sum of squares.
enum class Reduction { sum, mean, min, max, norm };

struct STROP_API Reduce {
  Tensor x{};
  Reduction function = Reduction::sum;
  Dims axes{};                ///< A negative one counts from the end. None stands for all.
  bool keep_dims = false;     ///< The axes stay, with a size of 1.
  std::optional<Tensor> y{};  ///< By default packed, with the type and the order of `x`.

  /// The tensor `y`, given or inferred.
  Tensor output() const;
  /// Validates.
  operator Problem() const;
  void describe(detail::Parts& parts) const;
};

/// The first index of the largest value along one axis, in i64.
struct STROP_API Argmax {
  Tensor x{};
  std::int64_t axis = -1;
  bool keep_dims = false;
  std::optional<Tensor> y{};

  Tensor output() const;
  operator Problem() const;
  void describe(detail::Parts& parts) const;
};

}  // namespace strop
