// Pooling and resizing, read from their tensors and attributes into one plain struct.
#pragma once

#include <numeric>

#include "strop/plugin/problem.hpp"
#include "strop/plugin/taps.hpp"

namespace strop::plugin {

inline constexpr auto pooling_names = std::to_array<std::string_view>({"max", "average"});
inline constexpr auto interpolation_names = std::to_array<std::string_view>({"nearest", "nearest_exact", "linear"});

/// Each output is the largest of its taps, or their weighted sum. Both tensors are N, C, depth, height and width.
struct Resample {
  Operand x;
  Operand y;
  Sampling sampling;
  bool largest;
  std::array<ResampleAxis, 3> axes;

  explicit Resample(const Problem& problem)
      : x(problem.operand("x")),
        y(problem.operand("y")),
        sampling(problem.operation() == "pool"      ? (problem.flag("size") ? Sampling::adaptive : Sampling::sliding)
                 : problem.text("mode") == "linear" ? Sampling::linear
                                                    : Sampling::nearest),
        largest(problem.text("function") == "max") {
    const std::size_t missing = 5 - x.shape.size();
    for (std::size_t dim = 0; dim + missing < 3; ++dim) axes[dim + missing] = axis_of(problem, dim);
    for (Tensor* image : {&x, &y}) {
      image->shape.insert(image->shape.begin() + 2, missing, 1);
      image->strides.insert(image->strides.begin() + 2, missing, 0);
    }
  }

  std::int64_t most_taps() const { return axes[0].most_taps * axes[1].most_taps * axes[2].most_taps; }

 private:
  ResampleAxis axis_of(const Problem& problem, std::size_t dim) const {
    const long long from = x.shape[dim + 2];
    const long long to = y.shape[dim + 2];
    const auto scaled = [&](long long step, long long start, long long divisor, long long taps) -> ResampleAxis {
      const long long common = std::gcd(std::gcd(step, start), divisor);
      return {from, to, step / common, start / common, divisor / common, taps};
    };
    if (sampling == Sampling::sliding) {
      const auto setting = [&](std::string_view name) { return problem.integers(name)[dim]; };
      return {from,
              to,
              setting("stride"),
              -setting("padding"),
              setting("dilation"),
              setting("window"),
              problem.flag("count_padding") ? from + setting("padding_after") : 0};
    }
    if (sampling == Sampling::adaptive) return scaled(from, 0, to, (from - std::gcd(from, to) + to - 1) / to + 1);
    if (sampling == Sampling::nearest) return scaled(2 * from, problem.text("mode") == "nearest" ? 0 : from, 2 * to, 1);
    if (problem.flag("align_corners")) return scaled(to > 1 ? from - 1 : 0, 0, std::max(to - 1, 1LL), 2);
    return scaled(2 * from, from - to, 2 * to, 2);
  }
};

}  // namespace strop::plugin
