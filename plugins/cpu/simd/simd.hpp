// The vector kernels, built once for each instruction set. They compute in f32 on whole vectors; all that depends on a
// problem's shape, layout and types is settled before they are called.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "strop/plugin/program.hpp"

namespace strop::cpu {

/// The most terms that are added one after another in a register. The error of an f32 sum of terms of one sign grows
/// with their number, so a longer sum is made of such chains, each of which starts from zero.
inline constexpr std::int64_t longest_chain = 384;

/// Rows of whole vectors.
struct Block {
  float* data;
  std::int64_t pitch;     ///< With 0, all rows are the same.
  std::int64_t step = 1;  ///< With 0, all vectors of a row are.

  float* at(std::int64_t row, std::int64_t column) const { return data + row * pitch + column * step; }
};

/// Where sums go: `out[row * pitch + column] = activation(sum * scale[column] + bias[column] + beta * addend[...])`.
struct Sink {
  float* out;
  std::int64_t pitch;
  const float* scale = nullptr;
  const float* bias = nullptr;
  const float* addend = nullptr;
  std::int64_t addend_pitch = 0;
  float beta = 0;
  Activation activation = Activation::none;  ///< Or relu, or relu6.
  /// The same rows of the output and of the addend, where they lie in memory, for a kernel to prefetch.
  std::array<Block, 2> far{};

  Sink from_row(std::int64_t row) const {
    Sink rest = *this;
    rest.out += row * pitch;
    if (addend != nullptr) rest.addend += row * addend_pitch;
    for (Block& block : rest.far) block.data = block.data != nullptr ? block.at(row, 0) : nullptr;
    return rest;
  }
};

/// What a step of the depth holds.
enum class Terms : char {
  single,
  pairs,        ///< Of bf16: see pairs-inl.hpp.
  plain_pairs,  ///< Those that `are_plain`, which AVX512-BF16 multiplies without flushing anything to zero.
};

/// Rows of A times one panel of B. The depth of row r is a list of runs, each starting at `a + rows[r] + runs[i]`.
struct PanelProduct {
  const float* a;
  std::span<const std::int64_t> rows;
  std::span<const std::int64_t> runs;
  std::int64_t run_length;
  const float* b;        ///< `vectors` wide, with a row for each step of the depth.
  std::int64_t b_pitch;  ///< Only the widest panels may have gaps between their rows.
  int vectors;
  const float* carried;  ///< The sums of the depth so far, as wide as the panel, to add last; or null.
  const float* next_b;   ///< The panel to fetch meanwhile.
  Terms terms = Terms::single;
};

/// Dot products of rows of A with columns of B, both contiguous along the depth.
struct DotProducts {
  const float* a;
  std::int64_t a_pitch;
  std::int64_t rows;
  const void* b;
  DType b_type;
  std::int64_t b_pitch;
  std::int64_t columns;
  std::int64_t depth;
};

/// Consecutive taps of one row of a filter, and the input that they slide over: element j is at `x + j * step`, for j
/// from `begin` to `end`. The rest is padding.
struct Slide {
  std::int64_t x;
  std::int64_t w;
  std::int64_t begin;
  std::int64_t end;
};

/// Weights for channels that lie side by side in vectors: for each vector, each tap and each rotation of a group.
struct ChannelWeights {
  const float* data;
  std::int64_t pitch;  ///< From one vector of channels to the next.
  std::int64_t vectors;
  int group;  ///< Channels in each: 1, or an even number that divides the lanes.
};

/// One line of the output of a convolution with any filter.
struct SlidingLine {
  const float* x;
  std::int64_t step;
  std::span<const Slide> slides;
  int taps;  ///< Of each slide: 1, or without groups 3, 5 or 7. Pixel p and tap t read element `p + t`.
  std::int64_t pixels;
};

/// A rectangle of the output of a convolution with a square filter, and at most half of it in padding to either side.
/// The sink's rows are its pixels, line after line.
struct StencilPlane {
  const float* x;
  std::int64_t line_step;
  std::int64_t step;
  std::int64_t height;  ///< Of the input.
  std::int64_t width;
  std::int64_t top;  ///< Where the first tap of the first output lies in the input.
  std::int64_t left;
  int filter;  ///< 3, or without groups 5 or 7.
  int stride;  ///< 1 or 2.
  std::int64_t lines;
  std::int64_t pixels;  ///< At least `tile`. Unless it is a multiple, some are written twice.
  int tile;
};

/// One line of dy against one line of a depthwise convolution's input, for one row of its filter.
struct LineCorrelation {
  const float* x;
  std::int64_t x_step;
  std::int64_t width;
  const float* dy;
  std::int64_t dy_step;
  std::int64_t pixels;
  std::int64_t left;  ///< Pixel p and tap t meet pixel `left + p * stride + t * dilation` of x.
  std::int64_t stride;
  std::int64_t dilation;
  std::int64_t taps;
  std::int64_t vectors;
  float* sums;  ///< For each tap, the vectors that are added to.
};

/// A side of a two-dimensional copy. Steps are in elements.
template <class Data>
struct Plane {
  Data* data;
  DType type;
  std::int64_t row_step;
  std::int64_t column_step;
};

/// One instruction set's kernels.
struct Simd {
  std::string_view name;
  int lanes;
  /// For a panel of 1, 2... vectors, the most rows whose sums stay in registers.
  std::span<const int> tile_rows;
  /// The vectors of the panel whose tile loads the least of B for its work, and fills the registers.
  int best_vectors;
  /// The rows and columns of the skinny kernel's tile.
  std::array<int, 2> dot_tile;
  /// The widths of a stencil's tile. Empty where the set has no such kernel.
  std::span<const int> stencil_tiles;
  /// Of a product in pairs, over that in f32. 0 where it is not worth a try.
  double pair_speed;

  void (*multiply)(const PanelProduct&, const Sink&);
  /// Takes the sink's `out` and `pitch` alone.
  void (*dot)(const DotProducts&, const Sink&);
  void (*slide)(const SlidingLine&, const ChannelWeights&, const Sink&);
  void (*stencil)(const StencilPlane&, const ChannelWeights&, const Sink&);
  void (*correlate)(const LineCorrelation&);
  /// Passes `rows` rows of `vectors` vectors that already lie at the sink's `out` through the sink.
  void (*drain)(const Sink&, std::int64_t rows, std::int64_t vectors);
  void (*apply)(plugin::Op, const std::array<Block, 3>& from, const Block& to, std::int64_t rows, std::int64_t vectors);
  bool (*all_finite)(const float* values, std::int64_t vectors);
  /// Whether none of these pairs has a value so small that a product or a sum could be subnormal.
  bool (*are_plain)(const float* pairs, std::int64_t count);
  /// Makes one row of pairs from every two rows of f32 that bf16 can hold. It may work in place.
  void (*pair_rows)(const float* from, float* to, std::int64_t pairs, std::int64_t pitch);
  /// One of the two types is f32.
  void (*copy)(const Plane<const void>& from, const Plane<void>& to, std::int64_t rows, std::int64_t columns);
};

/// Those that this machine can run, the best first.
std::vector<Simd> supported_simd();

}  // namespace strop::cpu
