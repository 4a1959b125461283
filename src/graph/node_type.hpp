// What a node's `op` can stand for.
#pragma once

#include <array>

#include "problem/schema.hpp"
#include "strop/plugin/program.hpp"

namespace strop::detail {

enum class NodeKind : char {
  input,
  operation,    ///< Any that has a schema. Its tensor is the first output.
  result,       ///< A further output of an operation's node.
  elementwise,  ///< A step of a program, or a batch norm.
  number,       ///< An operand of steps, which becomes a constant of their programs.
  view,
  composite,  ///< It stands for some other nodes.
};

struct NodeType {
  /// The type of an elementwise node's result. With `same`, integers stay integers.
  enum class Gives : char { same, real, integer, boolean };
  /// The steps that give its operands.
  using Values = std::array<int, 3>;
  using Spell = int (*)(plugin::Program&, const Values&);

  std::string_view name;
  NodeKind kind;
  std::vector<std::string_view> inputs{};  ///< Their roles, in order.
  std::size_t least_inputs = inputs.size();
  std::size_t most_inputs = inputs.size();
  std::vector<AttributeSchema> attributes{};
  std::vector<ScalarSchema> scalars{};
  const Schema* schema = nullptr;          ///< Of an operation.
  plugin::Op step = plugin::Op::identity;  ///< Of an elementwise node. Its scalar follows its inputs.
  Spell spell = nullptr;                   ///< In place of that, where it takes several steps.
  Gives gives = Gives::same;

  /// A node's `skipped`, if these of its inputs are present. Nothing if it cannot do with them.
  std::optional<unsigned> skipped_among(std::vector<bool> present) const;
};

/// Without that of inputs.
std::span<const NodeType> node_types();
/// Those that only a rewrite makes.
std::span<const NodeType> fused_types();
const NodeType& input_type();

}  // namespace strop::detail
