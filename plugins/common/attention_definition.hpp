// Attention by its definition, and how far a correct kernel may be from it. See definitions.hpp.
#pragma once

#include "common/exact.hpp"
#include "strop/plugin/band.hpp"

namespace strop {

/// An item is some columns of one query's output. One thread computes it.
struct AttentionDefinition : Items {
  static constexpr int columns = 32;

  ExactTensor q, k, v, mask, lengths, pages, y, log_sum_exp;
  plugin::Band band;
  int heads, group, keys, depth, value_depth, page_size, page_count, mask_period;
  double scale;
  bool given_data;  ///< It is a caller's, so errors of rounding need not be independent of the values.

  /// Sums over the keys, each weighted by the exponential of its score less `top`.
  struct Weighted {
    double top = -0x1p1023, total = 0;
    float doubt = 0;  ///< The scores' magnitudes.
    double values[columns]{};
    float sizes[columns]{}, doubts[columns]{}, squares[columns]{};
    float plain_sizes[columns]{};  ///< Without the weights.

    /// Gives the weight of a score that is about to be added.
    double admit(double score) {
      if (score > top) {
        const double factor = exp(top - score);
        const auto rough = static_cast<float>(factor);
        top = score, total *= factor, doubt *= rough;
        for (int c = 0; c < columns; ++c)
          values[c] *= factor, sizes[c] *= rough, doubts[c] *= rough, squares[c] *= rough * rough;
      }
      return exp(score - top);
    }
  };

  template <class Team>
  void compute(long long item, const Team& team) const {
    const long long slices = ceil_div(value_depth, columns);
    const int first = static_cast<int>(item % slices) * columns;
    const long long query = item / slices % band.queries;
    const long long head = item / slices / band.queries % heads;
    const long long batch = item / slices / band.queries / heads;
    const auto row = [&](const ExactTensor& of) {
      return batch * of.strides[0] + head * of.strides[1] + query * of.strides[2];
    };
    const auto entry = [batch](const ExactTensor& table, int index) {
      return plugin::load_integer(table.dtype, table.data, batch * table.strides[0] + index * table.strides[1]);
    };
    const int length = lengths.data != nullptr ? plugin::length_within(entry(lengths, 0), keys) : keys;
    const plugin::KeyRange seen = band.keys_of(static_cast<int>(query), length);
    const long long mask_line = row(mask) - (batch - batch % mask_period) * mask.strides[0];

    Weighted sums;
    for (int key = seen.begin; key < seen.end; ++key) {
      const long long page = pages.data != nullptr ? entry(pages, key / page_size) : batch;
      const bool held = page >= 0 && page < page_count;
      const auto line = [&](const ExactTensor& of) {
        return held ? page * of.strides[0] + head / group * of.strides[1] + key % page_size * of.strides[2] : 0;
      };
      const double bias = bias_at(mask_line + key * mask.strides[3], team);
      if (bias < -0x1p1023) continue;
      Sum product;
      const long long q_line = row(q), k_line = line(k), v_line = line(v);
      for (int d = 0; d < depth; ++d)
        product.add(team.read(q, q_line + d * q.strides[3]), held ? team.read(k, k_line + d * k.strides[3]) : 0);
      const double score = product.value * scale + bias;
      if (score < -0x1p1023) continue;

      const double weight = sums.admit(score);
      const auto rough = static_cast<float>(weight);
      const auto doubt = static_cast<float>(smaller(product.magnitude * fabs(scale) + fabs(bias) / 8, 0x1p18));
      sums.total += weight, sums.doubt += rough * doubt;
      for (int c = 0; c < columns; ++c) {
        const double value = held && first + c < value_depth ? team.read(v, v_line + (first + c) * v.strides[3]) : 0;
        const auto size = static_cast<float>(fabs(value));
        sums.values[c] += weight * value, sums.plain_sizes[c] += size;
        sums.sizes[c] += rough * size, sums.doubts[c] += rough * size * doubt;
        sums.squares[c] += rough * size * rough * size;
      }
    }

    for (int c = 0; c < columns; ++c) {
      if (first + c < value_depth) team.write(y, row(y) + (first + c) * y.strides[3], output_of(sums, c));
    }
    if (log_sum_exp.data == nullptr || first != 0) return;
    const double logarithm = sums.top + log(sums.total);
    team.write(log_sum_exp, row(log_sum_exp),
               {logarithm, sums.total == 0 ? 0 : 1 + fabs(logarithm) / 8 + sums.doubt / sums.total});
  }

  template <class Team>
  double bias_at(long long at, const Team& team) const {
    if (mask.data == nullptr) return 0;
    if (is_real(mask.dtype)) return team.read(mask, at);
    return plugin::load_integer(mask.dtype, mask.data, at) != 0 ? 0 : __builtin_bit_cast(double, 0xfffULL << 52U);
  }

  // An error in a score moves the output by that share of its term, and of the output itself.
  //
  // A tensor core takes the weights in the inputs' type. At worst all their errors of rounding agree with the values'
  // signs. Random values make them add as independent errors do, and a bound of nine deviations then still shows one
  // key missing among thousands. f16 also loses the weights that are subnormal.
  Sum output_of(const Weighted& sums, int c) const {
    if (sums.total == 0) return {};
    const double value = sums.values[c] / sums.total;
    double magnitude = 2 * sums.sizes[c] + sums.doubts[c] + fabs(value) * sums.doubt + sums.plain_sizes[c] * 0x1p-100;
    if (q.dtype != f32) {
      const double independent = 4 * sqrt(static_cast<double>(sums.squares[c])) + fabs(sums.values[c]);
      const double exposed = given_data ? sums.sizes[c] : smaller<double>(sums.sizes[c], independent);
      const double error = exposed * plugin::ulp(q.dtype, 1) / 2 + sums.plain_sizes[c] * plugin::ulp(q.dtype, 0) / 2;
      magnitude += error / larger<double>(tolerance.per_magnitude, 0x1p-18);
    }
    return {value, magnitude / sums.total};
  }
};

}  // namespace strop
