// The pointwise operation, read from its tensors and attributes into a plain struct.
#pragma once

#include "strop/plugin/integers.hpp"
#include "strop/plugin/problem.hpp"

namespace strop::plugin {

/// `out = activation(alpha * x * scale / sqrt(variance + epsilon) + bias)`, and then its program. All tensors have one
/// shape, of at least one dimension, and the last dimension is the output's innermost. `x` may be the output.
struct Pointwise {
  Operand x;
  std::optional<Operand> scale;
  std::optional<Operand> variance;
  std::optional<Operand> bias;
  Operand out;
  Activation activation;
  Scalar alpha;
  Scalar epsilon;
  Scalar slope;
  Program program;
  std::vector<Operand> operands;  ///< The program's.
  /// Some tensor or step has integers or booleans. There is then no formula, and the program's leaves have their types.
  bool integers;

  explicit Pointwise(const Problem& problem)
      : x(problem.operand("x")),
        scale(problem.find("scale")),
        variance(problem.find("variance")),
        bias(problem.find("bias")),
        out(problem.operand("out")),
        activation(problem.activation()),
        alpha(problem.scalar("alpha", 1)),
        epsilon(problem.scalar("epsilon", 0)),
        slope(problem.scalar("slope", 0)),
        program(problem.program()),
        operands(problem.program_operands()),
        integers(problem.flag("integers")) {
    for (Step& step : std::span(program.steps, program.size)) {
      if (step.op == Op::input) step.type = x.dtype;
      if (step.op == Op::operand) step.type = operands[step.value].dtype;
    }
  }

  std::int64_t count() const { return count_of(out); }
};

}  // namespace strop::plugin
