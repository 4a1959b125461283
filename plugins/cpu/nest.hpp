#pragma once

#include "common/contraction.hpp"
#include "common/formula.hpp"
#include "cpu/box.hpp"

namespace strop::cpu {

/// A contraction as a convolution in three dimensions, with axes of size 1 for those that it lacks. A GEMM has one tap,
/// and its rows are the pixels of one line.
struct Nest {
  explicit Nest(Contraction given);

  /// Whether no tap meets the padding.
  bool stays_inside() const;
  /// Whether one tap of one row does not.
  bool is_inside(const Quad& row, const Quad& tap) const;

  /// Whether a sink can apply the activation.
  bool clamps() const {
    const Activation activation = problem.epilogue.activation;
    return !problem.epilogue.gated && (activation == Activation::none || activation == relu || activation == relu6);
  }

  Contraction problem;
  /// The part of the epilogue that a sink cannot do.
  plugin::Program rest = program_of(problem.epilogue, clamps() ? From::after_activation : From::activation);
  Quad rows{1, 1, 1, 1};   ///< Images, then pixels.
  Quad depth{1, 1, 1, 1};  ///< Taps, then channels.
  std::array<Window, 3> windows{{{1, 1, 0, 1}, {1, 1, 0, 1}, {1, 1, 0, 1}}};
  Quad image_steps{};  ///< In A, along images and then the input's pixels.
  std::int64_t channel_step = 0;
  Quad b_steps{};    ///< Along `depth`.
  Quad out_steps{};  ///< Along `rows`.
  Quad addend_steps{};
};

}  // namespace strop::cpu
