// A short list of elementwise steps, computed in f32. This header includes only what device code can share.
#pragma once

#include "strop/types.hpp"

namespace strop::plugin {

enum class Op : unsigned char {
  // Leaves.
  input,    ///< What the program is applied to.
  operand,  ///< A tensor's element.
  vector,   ///< The same for a tensor that is known to vary with the channel alone.
  scalar,   ///< A run-time value.
  constant,

  identity,
  negate,
  abs,
  sqrt,
  exp,
  log,
  tanh,
  erf,
  sin,
  cos,
  to_f32,
  to_f16,  ///< Rounds to that type.
  to_bf16,
  relu,
  relu6,
  hardswish,
  sigmoid,
  silu,
  gelu,
  gelu_tanh,

  leaky_relu,  ///< Of a value and a slope.
  add,
  subtract,
  multiply,
  divide,
  power,
  minimum,  ///< NaN if either is.
  maximum,
  less,  ///< 1 or 0.
  less_equal,
  equal,

  select,  ///< The second where the first is not 0, else the third.

  // Only in a problem with `integers`: see integers.hpp.
  to_integer,  ///< Of the step's `type`.
  floor_divide,
  remainder,
};

constexpr int arity(Op op) {
  return op < Op::identity ? 0 : op < Op::leaky_relu || op == Op::to_integer ? 1 : op == Op::select ? 3 : 2;
}

constexpr bool compares(Op op) { return op >= Op::less && op <= Op::equal; }

constexpr Op op_of(Activation activation) {
  switch (activation) {
    case Activation::none: break;
    case Activation::relu: return Op::relu;
    case Activation::relu6: return Op::relu6;
    case Activation::leaky_relu: return Op::leaky_relu;
    case Activation::hardswish: return Op::hardswish;
    case Activation::sigmoid: return Op::sigmoid;
    case Activation::silu: return Op::silu;
    case Activation::gelu: return Op::gelu;
    case Activation::gelu_tanh: return Op::gelu_tanh;
  }
  return Op::identity;
}

struct Step {
  Op op = Op::input;
  unsigned char a = 0;  ///< The earlier steps that it reads.
  unsigned char b = 0;
  unsigned char c = 0;
  unsigned value = 0;  ///< Which operand, vector or scalar it is; or a constant's bits.
  DType type = f32;    ///< Of an operand or a vector in memory, or of a cast to integers.
};

/// A bit for each step of a program.
using StepSet = unsigned long long;

constexpr StepSet only(int step) { return StepSet{1} << static_cast<unsigned>(step); }
constexpr bool has(StepSet steps, int step) { return (steps & only(step)) != 0; }

constexpr StepSet read_by(const Step& step) {
  const int count = arity(step.op);
  return (count > 0 ? only(step.a) : 0) | (count > 1 ? only(step.b) : 0) | (count > 2 ? only(step.c) : 0);
}

/// Its first step is the input, and its last the result.
struct Program {
  /// A problem's own program has no more than this. The rest is room for an operation's formula.
  static constexpr int most_given = 32;
  static constexpr int most_operands = 6;
  static constexpr int most_steps = 48;

  int size = 1;
  Step steps[most_steps]{};

  constexpr bool empty() const { return size == 1; }

  /// Each adds a step, and gives its place.
  constexpr int push(const Step& step) {
    steps[size] = step;
    return size++;
  }
  constexpr int leaf(Op op, unsigned which, DType type = f32) { return push({.op = op, .value = which, .type = type}); }
  constexpr int constant(float value) { return leaf(Op::constant, __builtin_bit_cast(unsigned, value)); }
  constexpr int apply(Op op, int a, int b = 0, int c = 0) {
    return push({op, static_cast<unsigned char>(a), static_cast<unsigned char>(b), static_cast<unsigned char>(c)});
  }
  constexpr int to_integer(int a, DType type) {
    return push({.op = Op::to_integer, .a = static_cast<unsigned char>(a), .type = type});
  }

  /// The leaves of this kind, and all that depends on them.
  constexpr StepSet following(Op leaf) const {
    StepSet found = 0;
    for (int i = 0; i < size; ++i) {
      if (steps[i].op == leaf || (read_by(steps[i]) & found) != 0) found |= only(i);
    }
    return found;
  }

  constexpr StepSet per_element() const { return following(Op::input) | following(Op::operand); }
};

}  // namespace strop::plugin
