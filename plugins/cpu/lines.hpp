// Vector loops over lines of f32, of which norms, reductions and pooling are made. They touch nothing beyond a line.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string_view>

#include "strop/plugin/taps.hpp"

namespace strop::cpu {

/// The extremes keep a NaN.
enum class Fold { sum, squares, min, max };

/// A value for each element or, where `values` is null, one for all.
struct Line {
  const float* values = nullptr;
  float value = 0;
};

/// A mean, and the sum of squares around it.
struct Moments {
  double count = 0;
  double mean = 0;
  double spread = 0;

  void merge(const Moments& other) {
    if (count == 0) return void(*this = other);
    const double share = other.count / (count + other.count);
    const double distance = other.mean - mean;
    *this = {count + other.count, mean + distance * share, spread + other.spread + distance * count * share * distance};
  }
};

using LineTaps = plugin::Taps<long long, float>;

/// Lines of `width` elements, from which each of `taps` picks some and makes one.
struct Blend {
  const float* lines;
  std::int64_t width;
  std::int64_t pitch;
  std::span<const LineTaps> taps;
  std::int64_t distance = 1;  ///< Between taps, in lines.
  std::int64_t origin = 0;    ///< The number that the first line has among the taps.
  bool onto = false;          ///< What the result holds already takes part.
};

/// A softmax whose scores come block by block.
struct RunningSoftmax {
  float top = std::numeric_limits<float>::lowest();
  double total = 0;  ///< Of the weights so far, each of which is `exp(score - top)`.
};

/// Rows of whole vectors.
struct Rows {
  float* data;
  std::int64_t pitch;
  std::int64_t length;
};

struct Lines {
  double (*fold)(Fold, const float* x, std::int64_t count);
  Moments (*moments)(const float* x, std::int64_t count);
  /// The mean and the spread of each of `width` columns.
  void (*column_moments)(const float* x, std::int64_t rows, std::int64_t pitch, std::int64_t width, float* means,
                         float* spreads);
  /// Writes `exp(x - top)`, and gives their sum. No x is above `top`.
  double (*exponentials)(const float* x, float* to, std::int64_t count, float top);
  /// Turns each row's next scores into weights, which have the same pitch. If its top rises, its sums are scaled down.
  void (*weigh)(std::span<RunningSoftmax>, const Rows& scores, float* weights, const Rows& sums);
  /// Adds biases to scores. One of minus infinity hides even a NaN.
  void (*add_biases)(float* scores, const float* biases, std::int64_t count);
  /// Makes scores minus infinity where `kept` is zero.
  void (*hide)(float* scores, const std::uint8_t* kept, std::int64_t count);
  /// `(x - centre) * factor * weight + bias`. `x` may be `to`.
  void (*affine)(const float* x, float* to, std::int64_t count, Line centre, Line factor, Line weight, Line bias);
  /// Its results lie packed. Only a sum is weighted.
  void (*blend)(Fold, const Blend&, float* to);
};

/// For an instruction set that the machine has.
const Lines& lines_for(std::string_view instruction_set);

}  // namespace strop::cpu
