#pragma once

#include "cpu/copy.hpp"
#include "cpu/nest.hpp"

namespace strop::cpu {

/// The part of A that a block of rows needs for a block of the depth, as the GEMM kernel reads it: f32, channels last,
/// with the padding written out. Each pixel is there once, however many taps meet it, so it is no im2col matrix. Where
/// A already is all that, the patch is A itself.
class Patch {
 public:
  Patch(const Nest& nest, const Quad& row_block, const Quad& depth_block);

  static bool lies_in_place(const Nest& nest);
  /// In elements; 0 if it lies in place.
  std::int64_t size() const { return size_; }

  /// Of a whole block.
  std::int64_t runs() const { return volume(run_block_); }

  /// Lists where the rows and the runs of a whole block start.
  void index();
  /// Stages the patch if need be, and gives the kernel's view of it. `a` is the first element of the batch.
  PanelProduct fetch(const Simd& simd, const Nest& nest, Source a, const Box& rows, const Box& depth) const;
  /// Whether all the pairs of a patch that was fetched last are plain.
  bool is_plain(const Simd& simd, const PanelProduct& fetched) const;
  /// Whether a top or bottom line is long enough to be worth a product of its own, without its taps in the padding.
  static bool has_edge_lines(const Nest& nest);
  /// `simd.multiply` without those taps, for weights that are finite.
  static void multiply_inside(const Simd& simd, const Nest& nest, const PanelProduct& whole, const Sink& sink,
                              const Box& rows, const Box& depth);
  /// Multiplies the patch that was fetched last by the problem's `a_scale`.
  void scale(const Simd& simd, const Nest& nest, const plugin::Arguments& arguments, const Box& rows,
             const Box& depth) const;

 private:
  void stage(const Simd& simd, const Nest& nest, Source a, const Box& rows, const Box& depth, float* patch) const;

  Quad row_block_;
  Quad run_block_;
  std::int64_t size_ = 0;
  Quad row_steps_{};
  Quad tap_steps_{};
  std::array<std::int64_t, 3> pixel_steps_{};
  /// Where the windows leave pixels out, as a long stride or dilation does, each tap gets a stretch of its own.
  std::array<bool, 3> spread_{};
  bool joins_taps_ = false;  ///< The innermost taps and the channels are one run.
  std::vector<std::int64_t> rows_;
  std::vector<std::int64_t> runs_;
};

}  // namespace strop::cpu
