// An operation as data. Each has one schema, in its folder of src/operations, and the layers above know no more of it.
#pragma once

#include <algorithm>

#include "problem/description.hpp"

namespace strop::detail {

/// What an input's values must be for the result to be defined. A check of the operation's kernels keeps to it.
enum class Domain : char {
  any_sign,
  positive,
  sorted,  ///< Ascending, unless the problem has the flag `descending`.
};

struct OperandSchema {
  std::string_view name;
  Domain domain = Domain::any_sign;
  bool preparable = false;     ///< `Plan::prepare` takes it.
  bool may_be_output = false;  ///< It may share the output's memory, element for element.
};

struct AttributeSchema {
  enum class Kind : char { integers, flag, word };

  std::string_view name;
  Kind kind = Kind::integers;
};

/// A name by which a kernel set can pick problems.
struct LayoutSchema {
  std::string_view name;
  int dimensions;
};

/// The bytes of every operand's distinct elements.
double operand_bytes(const Problem& problem);

struct Schema {
  std::string_view name;
  std::span<const OperandSchema> operands{};
  std::span<const AttributeSchema> attributes{};
  std::span<const std::string_view> scalars{};
  std::span<const LayoutSchema> layouts{};
  /// Elements are only moved, so they may have any type and any bits, and each output is the reference's bit for bit.
  /// Otherwise all are f32, f16 or bf16, and there is one output.
  bool exact = false;

  /// Validates a description that has only the names above, and infers the outputs that it leaves out.
  Problem (*make)(const Description&) = nullptr;
  double (*flops)(const Problem&) = [](const Problem&) { return 0.0; };
  double (*least_bytes)(const Problem&) = operand_bytes;
  /// Sizes of 1 let a problem have several layouts at once.
  bool (*has_layout)(const Problem&, std::string_view layout) = [](const Problem&, std::string_view) { return false; };
  int (*dimensions)(const Problem&) = [](const Problem&) { return 0; };

  /// Each is an operand's name, or empty.
  std::string_view preparable() const { return operand_that(&OperandSchema::preparable); }
  std::string_view in_place() const { return operand_that(&OperandSchema::may_be_output); }

  std::string_view operand_that(bool OperandSchema::*property) const {
    const auto found = std::ranges::find(operands, true, property);
    return found == operands.end() ? "" : found->name;
  }

  Domain domain_of(std::string_view operand) const {
    const auto found = std::ranges::find(operands, operand, &OperandSchema::name);
    return found == operands.end() ? Domain::any_sign : found->domain;
  }
};

}  // namespace strop::detail
