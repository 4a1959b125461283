#pragma once

#include <optional>

#include "strop/export.hpp"
#include "strop/problem.hpp"

namespace strop::detail {

/// A problem as plain values under their names, not yet validated. The typed structs, keys, files, graphs and Python
/// all give one, and `make_problem` takes it.
struct STROP_API Description {
  std::string operation{};
  std::vector<Operand> operands{};
  std::vector<Attribute> attributes{};
  std::vector<std::pair<std::string, double>> scalars{};
  std::vector<std::string> usual{};  ///< Optional operands that are wanted, and left to the operation to describe.

  static Description of(const Problem& problem);
  static Description of(const Front& front);

  /// Whether the operand is described or wanted.
  bool has(std::string_view name) const;
  /// For an operand that the schema requires.
  const Tensor& tensor(std::string_view name) const;
  std::optional<Tensor> optional(std::string_view name) const;

  /// Empty if it is absent.
  Dims integers(std::string_view name) const;
  std::int64_t integer(std::string_view name, std::int64_t fallback) const;
  bool flag(std::string_view name) const { return integer(name, 0) != 0; }
  /// Empty if it is absent.
  std::string_view word(std::string_view name) const;

  std::optional<float> scalar(std::string_view name) const;
};

}  // namespace strop::detail
