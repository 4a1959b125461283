#pragma once

#include "common/contraction.hpp"
#include "cpu/box.hpp"

namespace strop::cpu {

/// A contraction as a convolution in three dimensions, with axes of size 1 for those that it lacks. A GEMM has one tap,
/// and its rows are the pixels of one line.
struct Nest {
  explicit Nest(Contraction given);

  /// Whether no tap meets the padding.
  bool stays_inside() const;

  Contraction problem;
  Quad rows{1, 1, 1, 1};   ///< Images, then pixels.
  Quad depth{1, 1, 1, 1};  ///< Taps, then channels.
  std::array<Window, 3> windows{{{1, 1, 0, 1}, {1, 1, 0, 1}, {1, 1, 0, 1}}};
  Quad image_steps{};  ///< In A, along images and then the input's pixels.
  std::int64_t channel_step = 0;
  Quad b_steps{};    ///< Along `depth`.
  Quad out_steps{};  ///< Along `rows`.
  Quad addend_steps{};
};

/// The indices i for which `start + i * step` lies from 0 to below `size`, among those from 0 to below `count`.
inline Range within(std::int64_t start, std::int64_t step, std::int64_t count, std::int64_t size) {
  const auto reaching = [&](std::int64_t limit) {
    return limit <= start ? 0 : std::min(count, step == 1 ? limit - start : ceil_div(limit - start, step));
  };
  const std::int64_t begin = reaching(0);
  return {begin, reaching(size) - begin};
}

}  // namespace strop::cpu
