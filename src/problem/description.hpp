#pragma once

#include <optional>

#include "strop/epilogue.hpp"
#include "strop/export.hpp"
#include "strop/problem.hpp"

namespace strop::detail {

/// A problem as plain values under their names, not yet validated. Keys, files and the tuner's worker all give one, and
/// `make_problem` takes it.
struct STROP_API Description {
  std::string operation{};
  std::vector<Operand> operands{};
  std::vector<Attribute> attributes{};
  std::vector<std::pair<std::string, double>> scalars{};

  static Description of(const Problem& problem);

  /// For an operand that the schema requires.
  const Tensor& tensor(std::string_view name) const;
  std::optional<Tensor> optional(std::string_view name) const;

  /// Empty if it is absent.
  Dims integers(std::string_view name) const;
  std::int64_t integer(std::string_view name, std::int64_t usual) const;
  bool flag(std::string_view name) const { return integer(name, 0) != 0; }

  std::optional<float> scalar(std::string_view name) const;

  /// From those of `scale`, `bias`, `residual`, `activation`, `slope` and `residual_after_activation` that it has.
  Epilogue epilogue() const;
};

}  // namespace strop::detail
