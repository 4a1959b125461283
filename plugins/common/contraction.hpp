// Convolution and GEMM as one thing: out[batch, row, column] = the sum over depth of a[batch, row, depth] *
// b[batch, depth, column], where each of those indices stands for a list of axes.
#pragma once

#include <memory>

#include "strop/plugin/scaled_gemm.hpp"

namespace strop {

/// A loop, with the step that it makes in each tensor.
struct Axis {
  std::int64_t size = 1;
  std::int64_t a = 0;
  std::int64_t b = 0;
  std::int64_t addend = 0;
  std::int64_t out = 0;
};

/// A spatial dimension of a convolution. Output position p and tap t read p * stride - padding + t * dilation, or
/// zero if that lies outside the input.
struct Window {
  std::int64_t input;
  std::int64_t stride;
  std::int64_t padding;
  std::int64_t dilation;

  std::int64_t pixel(std::int64_t position, std::int64_t tap) const {
    return position * stride - padding + tap * dilation;
  }
};

/// Lists of axes run from the outermost to the innermost.
struct Contraction {
  plugin::Operand a;
  plugin::Operand b;
  plugin::Operand out;
  plugin::Epilogue epilogue;
  bool tf32 = false;
  std::vector<Axis> batch{};  ///< Groups, or a GEMM's batch dimensions, joined where they can be. None has size 1.
  std::vector<Axis> rows{};   ///< Image, then one for each window.
  Axis columns{};             ///< If the epilogue is gated, `out` is the step from one pair to the next.
  std::vector<Axis> depth{};  ///< One for each window, then input channel.
  std::vector<Window> windows{};
  std::int64_t a_origin = 0;            ///< The offset in `a` of the first tap of the first output, padding included.
  std::int64_t channels_per_batch = 0;  ///< How far each batch index moves along the scale and the bias.
  Axis origin{};                        ///< Where a phase starts in `b`, `addend` and `out`.
  std::int64_t phases = 1;              ///< Of the whole problem.
  plugin::Direction direction = plugin::Direction::forward;
  std::optional<plugin::Operand> a_scale{};  ///< Image by depth. Only families that declare `x_scale` meet one.

  std::int64_t batches() const { return extent(batch); }
  std::int64_t m() const { return extent(rows); }
  std::int64_t n() const { return columns.size; }
  std::int64_t k() const { return extent(depth); }
  std::int64_t out_columns() const { return epilogue.gated ? n() / 2 : n(); }
  double flops() const;

  static std::int64_t extent(std::span<const Axis> axes);
  /// The offsets that a linear index over `axes` leads to.
  static Axis offsets(std::span<const Axis> axes, std::int64_t index);
};

/// A transposed convolution or a data gradient is several forward convolutions, one for each phase of the stride, which
/// fill interleaved parts of the output and multiply by no inserted zeros. Other problems have one phase.
std::int64_t phase_count(const plugin::Problem& problem);

Contraction contraction_of(const plugin::Problem& problem, std::int64_t phase = 0);

/// Without the scales and the groups. The steps of a packed B are those of its bytes, and an output in i32 passes for
/// f32.
Contraction contraction_of(const plugin::ScaledGemm& gemm);

/// The phase with the most taps.
Contraction deepest_phase(const plugin::Problem& problem);
/// The same for estimates, which ask again for each config.
std::shared_ptr<const Contraction> remembered_phase(const plugin::Problem& problem);

/// A phase, along one dimension. Pixels `first_pixel`, `first_pixel + stride`... of x get their sums from the same
/// taps, which lie at even distances. Taken from the last to the first, those slide over y with a stride of 1.
struct Phase {
  std::int64_t first_pixel;
  std::int64_t pixels;
  std::int64_t taps;  ///< There may be none.
  std::int64_t first_tap;
  std::int64_t tap_step;  ///< Negative.
  std::int64_t padding;   ///< Of y. It may be negative.
  std::int64_t dilation;
};

/// In the order of their first pixels. `dim` counts the spatial dimensions.
std::vector<Phase> phases_along(const plugin::Conv& conv, std::size_t dim);

}  // namespace strop
