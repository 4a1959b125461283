// The softmax of attention, over scores that arrive a tile at a time. Each row keeps its top score so far, and the
// total of its weights relative to that. When the top grows, what has been summed shrinks by a factor.
#pragma once

#include "gpu/device/tile.cuh"
#include "gpu/shared/attention_tile.cuh"

namespace strop::gpu {

inline constexpr float log2_e = 1.44269504F;

/// Without a bias, one FMA scales a score, turns it into an exponent of two and subtracts the top, which is then kept
/// in those units. A bias may be the lowest f32, so with one the top stays a plain score.
inline constexpr bool biased = form.masked && is_real(form.mask);

__forceinline__ float weight_of(float distance) { return isa::fast_exp2(biased ? distance * log2_e : distance); }

struct Larger {
  __forceinline__ float operator()(float first, float second) const { return fmaxf(first, second); }
};

/// For a warp's rows, from `first_row` of a pack on.
template <int rows>
class OnlineSoftmax {
  static constexpr int own_rows = Sums<rows, Fragment::columns>::own_rows;

 public:
  float top[own_rows];
  float total[own_rows];  ///< Of the lane's own columns, until `close`.

  __forceinline__ OnlineSoftmax(const AttentionTile& tile, int first_row)
      : tile_(tile),
        first_row_(first_row),
        common_{tile.keys_of(first_row + rows - 1).begin, smaller(tile.keys_of(first_row).end, tile.keys.end)} {
#pragma unroll
    for (int i = 0; i < own_rows; ++i) top[i] = lowest_score, total[i] = 0;
  }

  __forceinline__ int first_row() const { return first_row_; }
  __forceinline__ int row(int i) const { return first_row_ + Sums<rows, Fragment::columns>::row(i); }

  /// Whether any of the rows may see any of these keys.
  __forceinline__ bool meets(int first_key, int count) const {
    return tile_.has_row(first_row_) && (!form.banded || (first_key < tile_.keys_of(first_row_ + rows - 1).end &&
                                                          first_key + count > tile_.keys_of(first_row_).begin));
  }

  /// Turns the products with the keys from `first_key` on into weights.
  template <int columns>
  __forceinline__ void weigh(Sums<rows, columns>& scores, int first_key) {
    if constexpr (form.masked) apply_mask(scores, first_key);
    if (!all_see(first_key, columns)) apply_band(scores, first_key);
    const float scale = biased ? 1 : tile_.p.scale * log2_e;
#pragma unroll
    for (int i = 0; i < own_rows; ++i) {
      float tops[] = {scores(i, 0), scores(i, 1)};
#pragma unroll
      for (int j = 2; j < scores.own_columns; ++j) tops[j % 2] = fmaxf(tops[j % 2], scores(i, j));
      const float next = fmaxf(top[i], scale * reduce_row_lanes(fmaxf(tops[0], tops[1]), Larger()));
      factor_[i] = weight_of(top[i] - next);
      top[i] = next;
    }
#pragma unroll
    for (int i = 0; i < own_rows; ++i) {
      total[i] *= factor_[i];
#pragma unroll
      for (int j = 0; j < scores.own_columns; ++j)
        total[i] += scores(i, j) = weight_of(fmaf(scores(i, j), scale, -top[i]));
    }
  }

  /// Brings the sums of earlier keys to the top that `weigh` has last found.
  template <int columns>
  __forceinline__ void rescale(Sums<rows, columns>& sums) const {
#pragma unroll
    for (int j = 0; j < sums.own_columns; ++j) {
#pragma unroll
      for (int i = 0; i < own_rows; ++i) sums(i, j) *= factor_[i];
    }
  }

  __forceinline__ void close() {
#pragma unroll
    for (float& each : total) each = reduce_row_lanes(each);
  }

 private:
  __forceinline__ bool all_see(int first_key, int count) const {
    return (!form.banded || first_key >= common_.begin) && first_key + count <= common_.end;
  }

  /// A mask of padding leaves most tiles whole.
  template <int columns>
  __forceinline__ bool mask_hides_none(int first_key) const {
    if constexpr (biased || form.mask_has_rows) return false;
    bool hidden = false;
#pragma unroll
    for (int key = 0; key < columns; key += warp_size) hidden |= tile_.bias(0, first_key + key + lane()) != 0;
    return isa::count_lanes(hidden) == 0;
  }

  /// Minus infinity does not hide a score that is NaN, but `finish` mends that row.
  template <int columns>
  __forceinline__ void apply_mask(Sums<rows, columns>& scores, int first_key) const {
    if (first_key >= tile_.p.keys || mask_hides_none<columns>(first_key)) return;
#pragma unroll
    for (int i = 0; i < own_rows; ++i) {
      const void* const line = tile_.mask_of(form.mask_has_rows ? row(i) : 0);
#pragma unroll
      for (int j = 0; j < scores.own_columns; j += form.mask_width) {
        float biases[form.mask_width];
        tile_.load_biases(biases, line, first_key + scores.column(0) + scores.column_step(j));
#pragma unroll
        for (int v = 0; v < form.mask_width; ++v) {
          float& score = scores(i, j + v);
          score = biased ? fmaf(score, tile_.p.scale, biases[v]) : biases[v] != 0 ? unseen : score;
        }
      }
    }
  }

  /// Only the runs of columns that an edge crosses pay for it.
  template <int columns>
  __forceinline__ void apply_band(Sums<rows, columns>& scores, int first_key) const {
    constexpr int run = 32;
    KeyRange own[own_rows];
#pragma unroll
    for (int i = 0; i < own_rows; ++i) {
      const KeyRange seen = tile_.keys_of(row(i));
      const int origin = first_key + scores.column(0);
      own[i] = {seen.begin - origin, smaller(seen.end, tile_.keys.end) - origin};
    }
#pragma unroll
    for (int first = 0; first < columns; first += run) {
      if (all_see(first_key + first, smaller(run, columns - first))) continue;
#pragma unroll
      for (int j = first / Fragment::lanes_in_row; j < smaller(first + run, columns) / Fragment::lanes_in_row; ++j) {
#pragma unroll
        for (int i = 0; i < own_rows; ++i) {
          const int key = scores.column_step(j);
          if ((form.banded && key < own[i].begin) || key >= own[i].end) scores(i, j) = unseen;
        }
      }
    }
  }

  const AttentionTile& tile_;
  int first_row_;
  KeyRange common_;  ///< What all the rows see.
  float factor_[own_rows];
};

}  // namespace strop::gpu
