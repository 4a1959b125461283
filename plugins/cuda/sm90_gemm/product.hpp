// A problem as the Hopper kernel sees it.
#pragma once

#include "cuda/sm90_gemm/output.hpp"

namespace strop::cuda::sm90 {

/// An input as the copy engine reads it.
struct Matrix {
  Boxed boxed{};  ///< Depth, then lines; or the other way round if `across`.
  bool across = false;
  std::optional<Boxed> source{};  ///< The caller's tensor, where `boxed` is a copy of it in the workspace.
  std::int64_t copy_bytes = 0;
};

/// Lists of spatial dimensions run from the innermost outwards.
struct Product {
  static constexpr std::int64_t most_partial_bytes = std::int64_t{32} << 20U;

  /// With `swap`, A and B of a GEMM change places. In true f32 they do whenever that is better, and a packed B always
  /// does.
  explicit Product(const plugin::Problem& problem, bool swap = false);

  std::optional<plugin::ScaledGemm> scaled;
  Contraction contraction;  ///< Of the deepest phase.
  std::optional<plugin::Conv> conv;
  std::string refusal;  ///< Unless it is empty, what follows is incomplete.

  Sm90Pass pass = Sm90Pass::plain;
  bool splits_f32 = false;
  bool swapped = false;              ///< In `contraction` too.
  std::optional<Windowed> windowed;  ///< In place of A's tensor, or in a weight gradient of B's.
  Matrix a;
  Matrix b;
  std::optional<Output> output;  ///< A weight gradient may have none, and must then go through partial sums.

  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t channels = 0;               ///< Under one tap; a GEMM's whole depth.
  std::int64_t taps = 1;                   ///< Of the deepest phase.
  std::int64_t pixels = 0;                 ///< A weight gradient's depth.
  double mean_depth = 1;                   ///< Of all phases, as a share of the deepest's.
  std::vector<Axis> filter;                ///< With the weights' strides as `b`.
  std::vector<std::vector<Phase>> phases;  ///< Along each dimension, the deepest first.
  Axis inner_batch;
  Axis outer_batch;

  bool is_packed() const { return scaled && scaled->b.packed; }
  bool is_grouped() const { return scaled && scaled->ends; }
  int element_bytes() const { return size_of((is_packed() ? contraction.b : contraction.a).dtype); }
  int windows() const { return windowed ? static_cast<int>(windowed->slides.size()) : 0; }
  int cell() const {
    return conv && conv->statistics ? static_cast<int>(conv->y.shape[1] / conv->statistics->shape[2]) : 0;
  }
  std::int64_t batches() const { return inner_batch.size * outer_batch.size; }
  bool batches_share_b() const {
    return contraction.phases == 1 && inner_batch.b == 0 && outer_batch.b == 0 &&
           (pass != Sm90Pass::weight || batches() == 1);
  }
  std::int64_t steps(int tile_k) const {
    return pass == Sm90Pass::weight ? ceil_div(pixels, tile_k) : taps * ceil_div(channels, tile_k);
  }
  std::int64_t prepared_bytes() const { return splits_f32 && !swapped && contraction.b.constant ? b.copy_bytes : 0; }
  std::int64_t copy_bytes() const { return a.copy_bytes + b.copy_bytes - prepared_bytes(); }
  std::int64_t partial_columns() const { return round_up(n, Sm90ReduceParams::width); }
  std::int64_t slice_bytes() const { return batches() * m * partial_columns() * 4; }

 private:
  std::string describe();
  std::string describe_matrices();
  std::string describe_scaled();
  std::string describe_windows(const plugin::Conv& conv);
  std::string describe_phases(const plugin::Conv& conv);
  std::string describe_weight_gradient(const plugin::Conv& conv);
  void describe_weights(std::int64_t third_size, std::int64_t third_stride);
};

}  // namespace strop::cuda::sm90
