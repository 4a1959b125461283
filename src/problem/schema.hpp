// An operation as data. Each has one schema, in its folder of src/operations, and the layers above know no more of it.
#pragma once

#include <algorithm>
#include <limits>

#include "problem/description.hpp"

namespace strop::detail {

class ProblemBuilder;

/// What an input's values must be for the result to be defined. A check of the operation's kernels keeps to it.
enum class Domain : char {
  any_sign,
  positive,
  sorted,    ///< Ascending, unless the problem has the flag `descending`.
  any_bits,  ///< It is only moved.
  indices,   ///< Along the last dimension of the first operand.
  bounded,   ///< Integers within the schema's `bounds`.
  scale,     ///< Positive, and small enough to bring integers to about 1.
  ends,      ///< Of groups of the output's rows.
};

struct OperandSchema {
  std::string_view name;
  bool output = false;
  bool optional = false;
  bool fused = false;      ///< Optional, and in a graph it comes from a later node and not from the operation's own.
  bool extension = false;  ///< Only a family that declares it gets it.
  bool any_type = false;   ///< Otherwise f32, f16 or bf16.
  bool may_be_quantised = false;  ///< Or of 8 bits. Beside `any_type`, a file's wider types are skipped.
  bool preparable = false;        ///< `Plan::prepare` takes it.
  bool may_be_output = false;     ///< It may share an output's memory, element for element.
  bool exact = false;             ///< An output that is the reference's bit for bit. Others follow check/rule.hpp.
  bool may_be_infinite = false;   ///< An output for which that is right even on random data.
  Domain domain = Domain::any_sign;
  /// A letter for each dimension of an input: the column that gives its size in a workload's row.
  std::string_view sizes{};

  constexpr bool required() const { return !optional && !fused; }
};

/// The `sizes` of an image, whose row has a layout and from one to three spatial sizes.
inline constexpr std::string_view image_sizes = "ncdhw";

struct AttributeSchema {
  enum class Kind : char { integers, integer, flag, word };

  std::string_view name;
  Kind kind = Kind::integers;
  bool fused = false;  ///< A graph sets it, and a node cannot.
  bool extension = false;
};

struct ScalarSchema {
  /// As the usual value: it depends on the tensors.
  static constexpr float inferred = std::numeric_limits<float>::quiet_NaN();

  std::string_view name;
  float usual = 0;
  bool fused = false;
};

/// A name by which a kernel set can pick problems.
struct LayoutSchema {
  std::string_view name;
  int dimensions;
};

/// Null if there is none.
template <class Part>
const Part* find_named(std::span<const Part> parts, std::string_view name) {
  const auto found = std::ranges::find(parts, name, &Part::name);
  return found == parts.end() ? nullptr : &*found;
}

/// The bytes of every operand's distinct elements.
double operand_bytes(const Problem& problem);

struct Schema {
  std::string_view name;
  std::string_view node = name;  ///< Its name in a graph. Empty if it is no node there.
  std::span<const OperandSchema> operands{};
  std::span<const AttributeSchema> attributes{};
  std::span<const ScalarSchema> scalars{};
  std::span<const LayoutSchema> layouts{};
  bool product = false;  ///< Each output is a sum of products of its first two operands.
  bool updates = false;  ///< Its last operand is its first with few changes, so it is much faster in place.

  /// The operation that takes over a description for which `needs_wider` holds.
  std::string_view wider{};
  bool (*needs_wider)(const Description&) = [](const Description&) { return false; };

  /// Holds the given parts against each other, infers the outputs, and adds all in the order of the key.
  void (*build)(ProblemBuilder&) = nullptr;
  double (*flops)(const Problem&) = [](const Problem&) { return 0.0; };
  double (*least_bytes)(const Problem&) = operand_bytes;
  /// The least and the largest value of a `bounded` input.
  std::pair<std::int64_t, std::int64_t> (*bounds)(const Problem&, std::string_view input) = nullptr;
  /// Sizes of 1 let a problem have several layouts at once.
  bool (*has_layout)(const Problem&, std::string_view layout) = [](const Problem&, std::string_view) { return false; };
  int (*dimensions)(const Problem&) = [](const Problem&) { return 0; };
  /// How many dimensions of the output follow that of its channels, along which the epilogue's vectors run.
  std::optional<std::size_t> (*after_channels)(const Description&) = [](const Description&) {
    return std::optional<std::size_t>();
  };

  const OperandSchema* operand(std::string_view its_name) const { return find_named(operands, its_name); }
  const AttributeSchema* attribute(std::string_view its_name) const { return find_named(attributes, its_name); }

  /// Each is an operand's name, or empty.
  std::string_view preparable() const { return operand_that(&OperandSchema::preparable); }
  std::string_view in_place() const { return operand_that(&OperandSchema::may_be_output); }
  std::string_view main_output() const { return operand_that(&OperandSchema::output); }

  std::string_view operand_that(bool OperandSchema::*property) const {
    const auto found = std::ranges::find(operands, true, property);
    return found == operands.end() ? "" : found->name;
  }
};

}  // namespace strop::detail
