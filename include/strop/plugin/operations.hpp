// Convolution and GEMM, read from their tensors and attributes into plain structs.
#pragma once

#include "strop/plugin/problem.hpp"
#include "strop/plugin/statistics.hpp"

namespace strop::plugin {

/// The epilogue of both operations: `activation(alpha * sum * scale + bias + beta * addend)`, and then its program.
struct Epilogue {
  std::optional<Operand> scale;
  std::optional<Operand> bias;
  std::optional<Operand> addend;  ///< The residual, or C, broadcast to the output's shape. Never read if beta is 0.
  Activation activation;
  bool addend_after_activation;
  Scalar alpha;
  Scalar beta;
  Scalar slope;
  Program program;
  /// The program's. Those of one dimension have a value for each channel, as the scale has.
  std::vector<Operand> operands;
  /// Any other is the `addend`, of which the formula then has none.
  bool program_has_addend = false;
  /// The sums come in pairs of neighbouring columns. Each pair gives one output, `activation(first) * second`.
  bool gated;

  Epilogue(const Problem& problem, std::string_view addend_name)
      : scale(problem.find("scale")),
        bias(problem.find("bias")),
        addend(problem.find(addend_name)),
        activation(problem.activation()),
        addend_after_activation(problem.flag("residual_after_activation")),
        alpha(problem.scalar("alpha", 1)),
        slope(problem.scalar("slope", 0)),
        program(problem.program()),
        operands(problem.program_operands()),
        gated(problem.flag("gated")) {
    for (const Operand& operand : operands) {
      if (operand.shape.size() == 1) continue;
      addend = operand;
      program_has_addend = true;
    }
    beta = problem.scalar("beta", addend ? 1 : 0);
  }
};

/// Which of a convolution's three tensors is computed from the other two.
enum class Direction { forward, data, weight };

/// Any of the four convolutions, in the words of the forward one that it belongs to. A gradient stands in the place of
/// its tensor. A transposed convolution has the direction `data`: its input is `y` here, and its output `x`.
struct Conv {
  Direction direction;
  Operand x;
  Operand w;
  Operand y;
  Dims stride;
  Dims padding;
  Dims padding_after;
  Dims dilation;
  std::int64_t groups;
  Epilogue epilogue;
  bool tf32;
  std::optional<Operand> x_scale;  ///< N by C. Its products with x are rounded to their type.
  /// N by C by 2, packed. Each pixel, but no padding, is `x_activation(x * first + second)`, rounded to its type.
  std::optional<Operand> x_affine;
  Activation x_activation;
  std::optional<Operand> statistics;  ///< Of y as it is rounded: see statistics.hpp.

  explicit Conv(const Problem& problem) : Conv(problem, roles_of(problem.operation())) {}

  std::size_t spatial_rank() const { return stride.size(); }
  const Operand& output() const { return direction == Direction::forward ? y : direction == Direction::data ? x : w; }

 private:
  struct Roles {
    Direction direction;
    std::string_view x;
    std::string_view w;
    std::string_view y;
  };

  static Roles roles_of(std::string_view operation) {
    if (operation == "conv_transpose") return {Direction::data, "y", "w", "x"};
    if (operation == "conv_backward_data") return {Direction::data, "dx", "w", "dy"};
    if (operation == "conv_backward_weight") return {Direction::weight, "x", "dw", "dy"};
    return {Direction::forward, "x", "w", "y"};
  }

  Conv(const Problem& problem, const Roles& roles)
      : direction(roles.direction),
        x(problem.operand(roles.x)),
        w(problem.operand(roles.w)),
        y(problem.operand(roles.y)),
        stride(problem.integers("stride")),
        padding(problem.integers("padding")),
        padding_after(problem.integers("padding_after")),
        dilation(problem.integers("dilation")),
        groups(problem.integer("groups", 1)),
        epilogue(problem, "residual"),
        tf32(problem.flag("tf32")),
        x_scale(problem.find("x_scale")),
        x_affine(problem.find("x_affine")),
        x_activation(problem.activation("x_activation")),
        statistics(problem.find("statistics")) {}
};

/// All tensors have one rank and one batch shape: broadcasting shows as a stride of 0.
struct Gemm {
  Operand a;
  Operand b;
  Operand d;
  Epilogue epilogue;
  bool tf32;

  explicit Gemm(const Problem& problem)
      : a(problem.operand("a")),
        b(problem.operand("b")),
        d(problem.operand("d")),
        epilogue(problem, "c"),
        tf32(problem.flag("tf32")) {}

  const Operand& output() const { return d; }
  std::size_t batch_rank() const { return d.shape.size() - 2; }
  std::int64_t m() const { return d.shape[batch_rank()]; }
  std::int64_t n() const { return b.shape.back(); }
  std::int64_t k() const { return a.shape.back(); }
};

}  // namespace strop::plugin
