// The parts of a problem that the operations with an epilogue share.
#pragma once

#include <functional>

#include "problem/builder.hpp"
#include "strop/plugin/program_text.hpp"

namespace strop::detail {

/// An operation's own operands, and then a program's.
template <std::size_t count>
constexpr auto with_program_operands(const OperandSchema (&own)[count], bool any_type = false) {
  std::array<OperandSchema, count + plugin::Program::most_operands> all;
  auto next = std::ranges::copy(own, all.begin()).out;
  for (const std::string_view name : plugin::program_operand_names)
    *next++ = {.name = name, .fused = true, .any_type = any_type};
  return all;
}

inline constexpr AttributeSchema activation_attribute{"activation", AttributeSchema::Kind::word, true};
inline constexpr AttributeSchema program_attribute{"program", AttributeSchema::Kind::word, true, true};
inline constexpr AttributeSchema tf32_attribute{"tf32", AttributeSchema::Kind::flag};
inline constexpr ScalarSchema slope_scalar{"slope", 0.01F, true};

/// Adds a scale or a bias, if there is one.
void add_channel_vector(ProblemBuilder& problem, std::string_view name, std::int64_t channels, DType usual);

/// Gives whether there is one.
bool add_activation(ProblemBuilder& problem);

/// Adds the program, if there is one, and gives the names of its operands. If it has steps for integers, the problem
/// gains the flag `integers`, which its schema must know.
std::span<const std::string_view> add_program(ProblemBuilder& problem, bool has_integers = false);

/// The same with its operands, for a product. One of a single dimension is a vector over the channels. Of the others
/// and the formula's addend there may be one in all, which `fit` brings to the output's form.
void add_epilogue_program(ProblemBuilder& problem, std::int64_t channels, bool has_addend,
                          const std::function<Tensor(Role, Tensor)>& fit);

}  // namespace strop::detail
