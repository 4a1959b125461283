// Depthwise and small-group convolution on the ordinary cores, in every direction.
//
// The names are those of a pass from `in` to `out`: from x to y, or from y to x if it is transposed. A weight gradient
// reads both images of the forward pass.
#pragma once

#include "gpu/device/slices.hpp"
#include "gpu/shared/direct_spec.hpp"

namespace strop::gpu {

enum class Pass { forward, transposed, gradient };

/// The filter along one dimension.
struct Taps {
  int count;
  int stride;
  int dilation;

  constexpr int reach() const { return (count - 1) * dilation; }
};

struct ChannelwiseSpec {
  static constexpr int lanes = 8;  ///< The neighbouring threads that share their pixels.

  Pass pass;
  DType in;
  DType weights;
  EpilogueSpec epilogue;  ///< Its output's type is that of `out` in every pass.
  bool volume;            ///< Otherwise an image is one plane.
  Taps planes;
  Taps rows;
  Taps columns;
  int phase;      ///< The left padding modulo the stride, if transposed.
  int group_in;   ///< The channels of a group.
  int group_out;  ///< It divides `width`, or `width` divides it.
  int width;      ///< A thread's channels of `out`.
  int depth;      ///< The channels of `in` that each of them meets in one step: all, if they span several groups.
  int run;        ///< A thread's neighbouring pixels of `out`; a multiple of the stride, if transposed.

  /// The filter's rows in all its planes.
  constexpr int filter_rows() const { return planes.count * rows.count; }

  constexpr int groups() const { return ceil_div(width, group_out); }
  constexpr int steps() const { return group_in / depth; }
  constexpr int in_width() const { return groups() * depth; }

  /// The columns of `in` that a transposed run reads before its own.
  constexpr int lead() const { return ceil_div(columns.reach(), columns.stride); }

  /// The columns of `in` from the first that a run may read to the last.
  constexpr int span() const {
    return pass == Pass::transposed ? lead() + (run - 1 + phase) / columns.stride + 1
                                    : slot(run - 1, columns.count - 1) + 1;
  }

  /// Which of those a tap joins to a pixel of the run; negative if none.
  constexpr int slot(int pixel, int tap) const {
    if (pass != Pass::transposed) return pixel * columns.stride + tap * columns.dilation;
    const int spread = lead() * columns.stride + pixel + phase - tap * columns.dilation;
    return spread % columns.stride == 0 ? spread / columns.stride : -1;
  }

  /// How many of them are read, at most.
  constexpr int loads() const { return smaller(span(), run * columns.count); }

  /// In a weight gradient's block, the threads that sum the same weights over different runs.
  constexpr int walkers() const { return larger(32 / filter_rows(), 1); }

  constexpr int threads() const {
    return pass == Pass::gradient ? round_up(lanes * filter_rows() * walkers(), warp_size) : 128;
  }
  constexpr int shared_bytes() const { return pass == Pass::gradient ? threads() * width * 4 : 0; }

  /// For pixels and their addresses, weights and sums.
  constexpr int registers() const { return loads() * (in_width() + 2) + (run + columns.count * depth) * width; }
  constexpr int resident_blocks() const { return larger((registers() <= 104 ? 512 : 256) / threads(), 1); }
};

struct Image {
  const void* data;
  ImageStrides strides;
  int channels, planes, height, width;
};

struct ChannelwiseParams {
  Image in, out;
  int front, top, left;  ///< Padding.
  void* weights;
  ImageStrides weight_strides;
  float* arranged;  ///< The weights as [filter row][column][channel of a group of `in`][channel of `out`], as is each
                    ///< slice.
  int weight_count;
  EpilogueParams epilogue;
  ImageStrides addend_strides;
  Divisor channels, planes, height;  ///< Of `out`.
  Divisor row_runs;
  Divisor lanes, chunks;  ///< The threads of one run, as so many chunks of so many lanes.
  int runs, slice_runs;
  Slices slices;
};

}  // namespace strop::gpu
