#pragma once

#include <optional>

#include "strop/problem.hpp"

namespace strop {

/// The stable merge of two sorted arrays of keys, each key with a value or none. Among equal keys, those of `keys1`
/// come first. NaN is the largest key and -0.0 equals 0.0. Every tensor has one dimension, of any stride.
///
/// Inputs that are not sorted give unspecified outputs, but no access out of bounds.
struct STROP_API Merge {
  Tensor keys1{};  ///< Of any type.
  Tensor keys2{};
  std::optional<Tensor> values1{};  ///< They are only moved, so any type of the right size stands for your own.
  std::optional<Tensor> values2{};
  std::optional<Tensor> keys{};    ///< The merged keys. By default packed.
  std::optional<Tensor> values{};  ///< Their values. Likewise.
  bool descending = false;         ///< Of the inputs and the output.

  /// Validates.
  operator Problem() const;
  void describe(detail::Parts& parts) const;
};

/// The addresses of element 0 of a merge's operands, on the plan's device.
struct MergeArguments {
  const void* keys1 = nullptr;
  const void* keys2 = nullptr;
  const void* values1 = nullptr;
  const void* values2 = nullptr;
  void* keys = nullptr;
  void* values = nullptr;
};

}  // namespace strop
