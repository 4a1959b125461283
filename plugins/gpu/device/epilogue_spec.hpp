#pragma once

#include "gpu/device/common.hpp"
#include "strop/plugin/program.hpp"

namespace strop::gpu {

using plugin::Op;
using plugin::Program;
using plugin::Step;
using plugin::StepSet;

/// What happens to a sum on its way to the output. common/formula.hpp makes the program.
struct EpilogueSpec {
  DType out = f32;
  DType addend = f32;
  bool has_addend = false;
  bool has_beta = false;  ///< With 0 there, the addend is not read.
  Program program{};
  bool gated = false;  ///< The program's results come in pairs, each of which gives one output.
  Op gate = Op::identity;

  /// A last ReLU is left to the instruction that rounds.
  constexpr bool rectifies() const { return program.steps[program.size - 1].op == Op::relu; }
  constexpr int result() const { return rectifies() ? program.steps[program.size - 1].a : program.size - 1; }

  constexpr StepSet per_channel() const { return program.following(Op::vector) & ~program.per_element(); }

  /// Those of them that a kernel holds in registers, since the steps for each element need them.
  constexpr StepSet held() const {
    const StepSet varying = program.per_element();
    StepSet needed = plugin::only(result());
    for (int i = 0; i <= result(); ++i) needed |= plugin::has(varying, i) ? read_by(program.steps[i]) : 0;
    return needed & per_channel();
  }

  constexpr int held_count(int before = Program::most_steps) const {
    int count = 0;
    for (StepSet rest = held() & (plugin::only(before) - 1); rest != 0; rest &= rest - 1) ++count;
    return count;
  }

  /// The type in which all that is held lies in memory, if it does; else f32.
  constexpr DType held_type() const {
    DType common = f32;
    for (int i = 0, seen = 0; i < program.size; ++i) {
      if (!plugin::has(held(), i)) continue;
      if (seen++ != 0 && program.steps[i].type != common) return f32;
      common = program.steps[i].type;
    }
    return common;
  }
};

struct EpilogueParams {
  struct Vector {
    const void* data;
    i64 stride;
  };

  void* out;
  const void* addend;  ///< Null when beta is 0.
  float scalars[3];
  Vector vectors[2 + Program::most_operands];
};

}  // namespace strop::gpu
