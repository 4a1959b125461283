#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace strop::detail {

/// A problem's key in two parts: its sizes, and all else. Problems of one kind can learn from each other.
struct KeyFeatures {
  explicit KeyFeatures(std::string_view key);

  /// The sum of `sizes`. Close problems have close volumes, which lets an index find them.
  double volume() const;

  /// The key without shapes, and with each tensor's strides cut down to which dimension is innermost.
  std::string kind;
  std::vector<double> sizes;  ///< The binary logarithm of every extent.
};

}  // namespace strop::detail
