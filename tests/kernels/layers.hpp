// What the tests of norms, reductions, pooling and resizing share.
#pragma once

#include "kernels/conformance.hpp"
#include "support/dice.hpp"

namespace strop::test {

/// Mostly of the usual type, with its dimensions in any order, and at times with gaps, reversed or misaligned.
Tensor any_view(Dice& dice, DType usual, const Dims& shape);

/// The words give the problem, and the problem gives such a row back.
void expect_row(const std::string& words, const Problem& problem);

class Layers : public Conformance {
 protected:
  /// By operand, in the order of memory. There may be more than it holds.
  using Values = std::map<std::string, std::vector<float>>;

  /// Holds every family to the reference, on these problems and on random ones.
  void match_reference(std::vector<Problem> problems, Problem (*random)(Dice&));

  /// The kernel for `other`, which has the same operands, does not pass for `problem`.
  static void expect_caught(const Problem& problem, const Problem& other);

  /// Every family and the reference give this `y`. The tolerance is absolute up to 1, and relative from there.
  void expect_values(const Problem& problem, const Values& inputs, const std::vector<float>& y, double tolerance,
                     const std::string& output = "y");
};

}  // namespace strop::test
