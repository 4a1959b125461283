#include "common/formula.hpp"

namespace strop {
namespace {

using plugin::Op;
using plugin::Program;

/// A program under way, each of whose steps acts on the last result.
struct Flow {
  Program program;
  int value = 0;

  void then(Op op, int other) { value = program.apply(op, value, other); }
  int scalar(unsigned which) { return program.leaf(Op::scalar, which); }

  void activate(Activation activation) {
    if (activation != Activation::none) then(plugin::op_of(activation), activation == leaky_relu ? scalar(2) : 0);
  }

  /// `leaf(n)` adds the step for operand n of `given`.
  template <class Leaf>
  Program ending_with(const Program& given, Leaf leaf) {
    std::array<int, Program::most_steps> places{value};
    for (int i = 1; i < given.size; ++i) {
      const plugin::Step& step = given.steps[i];
      places[i] = step.op == Op::operand      ? leaf(step.value)
                  : step.op == Op::constant   ? program.push(step)
                  : step.op == Op::to_integer ? program.to_integer(places[step.a], step.type)
                                              : program.apply(step.op, places[step.a], places[step.b], places[step.c]);
    }
    return program;
  }
};

const plugin::Operand* or_null(const std::optional<plugin::Operand>& operand) { return operand ? &*operand : nullptr; }

}  // namespace

Program program_of(const plugin::Epilogue& epilogue, From from) {
  Flow flow;
  const auto vector = [&](unsigned which) {
    return flow.program.leaf(Op::vector, which, vectors_of(epilogue)[which]->dtype);
  };
  const auto addend = [&] { return flow.program.leaf(Op::operand, 0, epilogue.addend->dtype); };
  const bool adds = epilogue.addend && !epilogue.program_has_addend;
  const auto add_addend = [&] {
    const int term = addend();
    flow.then(Op::add, epilogue.beta.slot ? flow.program.apply(Op::multiply, term, flow.scalar(1)) : term);
  };
  if (from == From::sum) {
    if (epilogue.alpha.slot) flow.then(Op::multiply, flow.scalar(0));
    if (epilogue.scale) flow.then(Op::multiply, vector(0));
    if (epilogue.bias) flow.then(Op::add, vector(1));
    if (adds && !epilogue.addend_after_activation) add_addend();
  }
  if (from != From::after_activation && !epilogue.gated) flow.activate(epilogue.activation);
  if (epilogue.addend_after_activation) add_addend();
  return flow.ending_with(epilogue.program, [&](unsigned which) {
    return epilogue.operands[which].shape.size() == 1 ? vector(2 + which) : addend();
  });
}

LeafTensors<2> vectors_of(const plugin::Epilogue& epilogue) {
  LeafTensors<2> vectors{or_null(epilogue.scale), or_null(epilogue.bias)};
  std::ranges::transform(epilogue.operands, vectors.begin() + 2,
                         [](const plugin::Operand& each) { return each.shape.size() == 1 ? &each : nullptr; });
  return vectors;
}

LeafScalars scalars_of(const plugin::Epilogue& epilogue, const plugin::Arguments& arguments) {
  return {epilogue.alpha.value(arguments), epilogue.beta.value(arguments), epilogue.slope.value(arguments)};
}

Program program_of(const plugin::Pointwise& problem) {
  Flow flow;
  Program& program = flow.program;
  const auto operand = [&](unsigned which) {
    return program.leaf(Op::operand, which, operands_of(problem)[which]->dtype);
  };
  program.steps[0].type = problem.x.dtype;
  if (!problem.integers) flow.then(Op::multiply, flow.scalar(0));
  if (problem.scale) flow.then(Op::multiply, operand(1));
  if (problem.variance) {
    const int variance = operand(2);
    flow.then(Op::divide, program.apply(Op::sqrt, program.apply(Op::add, variance, flow.scalar(1))));
  }
  if (problem.bias) flow.then(Op::add, operand(3));
  flow.activate(problem.activation);
  return flow.ending_with(problem.program, [&](unsigned which) { return operand(4 + which); });
}

LeafTensors<4> operands_of(const plugin::Pointwise& problem) {
  LeafTensors<4> operands{&problem.x, or_null(problem.scale), or_null(problem.variance), or_null(problem.bias)};
  std::ranges::transform(problem.operands, operands.begin() + 4, [](const plugin::Operand& each) { return &each; });
  return operands;
}

LeafScalars scalars_of(const plugin::Pointwise& problem, const plugin::Arguments& arguments) {
  return {problem.alpha.value(arguments), problem.epsilon.value(arguments), problem.slope.value(arguments)};
}

Program program_of(const plugin::Norm& norm, From from) {
  Flow flow;
  const auto operand = [&](unsigned which) {
    return flow.program.leaf(Op::operand, which, operands_of(norm)[which]->dtype);
  };
  if (from == From::sum && norm.weight) flow.then(Op::multiply, operand(2));
  if (from == From::sum && norm.bias) flow.then(Op::add, operand(3));
  flow.activate(norm.activation);
  return flow.ending_with(norm.program, [&](unsigned which) { return operand(4 + which); });
}

LeafTensors<4> operands_of(const plugin::Norm& norm) {
  LeafTensors<4> operands{&norm.x, or_null(norm.residual), or_null(norm.weight), or_null(norm.bias)};
  std::ranges::transform(norm.operands, operands.begin() + 4, [](const plugin::Operand& each) { return &each; });
  return operands;
}

LeafScalars scalars_of(const plugin::Norm& norm, const plugin::Arguments& arguments) {
  return {1, norm.eps.value(arguments), norm.slope.value(arguments)};
}

}  // namespace strop
