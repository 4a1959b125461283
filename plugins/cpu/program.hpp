// Runs a program step by step, over blocks so small that all their values stay in L1.
#pragma once

#include <algorithm>
#include <bit>

#include "common/formula.hpp"
#include "cpu/simd/simd.hpp"

namespace strop::cpu {

/// The values that all steps together may have.
inline constexpr std::int64_t program_values = 6144;

/// Where each step's values lie.
using StepBlocks = std::array<Block, plugin::Program::most_steps>;

/// Of a scalar or a constant.
inline float value_of(const plugin::Step& step, const LeafScalars& scalars) {
  return step.op == plugin::Op::scalar ? scalars[step.value] : std::bit_cast<float>(step.value);
}

/// Computes those of `steps` that are no leaves.
inline void evaluate(const Simd& simd, const plugin::Program& program, plugin::StepSet steps, const StepBlocks& blocks,
                     std::int64_t rows, std::int64_t vectors) {
  for (int i = 1; i < program.size; ++i) {
    const auto& [op, a, b, c, value, type] = program.steps[i];
    if (!plugin::has(steps, i) || arity(op) == 0) continue;
    simd.apply(op, {blocks[a], blocks[arity(op) > 1 ? b : a], blocks[arity(op) > 2 ? c : a]}, blocks[i], rows, vectors);
  }
}

}  // namespace strop::cpu
