// How the scales of a quantised product reach the Hopper kernel's consumers. They go straight to registers, long before
// they are needed.
#pragma once

#include "cuda/hopper/column_values.cuh"
#include "cuda/sm90_gemm/pipeline.cuh"

namespace strop::cuda {

/// Where a line's scales start. Lines beyond the last have the last one's.
__forceinline__ int start_of_scales(const Sm90Scales& scales, const Tile& tile, int line) {
  return tile.inner_batch * scales.batch_stride +
         scales.lines.divide(smaller(line, scales.last_line)).quotient * scales.line_stride;
}

/// The same for a row of the output. Negative if no row of A stands behind it.
__forceinline__ int start_of_row(const Sm90Params& p, const Sm90Scales& scales, const Tile& tile, int row) {
  if constexpr (spec.gathers) row = row < p.m ? source_row<spec.indices>(scaled(p).groups, row) : -1;
  return spec.gathers && row < 0 ? -1 : start_of_scales(scales, tile, row);
}

/// Values that change along the depth, for `count` lines of each quad of lanes. A quad holds those of four blocks, one
/// in each lane, and has the next four under way.
template <DType type, int count>
class BlockValues {
 public:
  template <class StartOf>
  __forceinline__ void open(const Sm90Scales& scales, int first_block, StartOf start_of) {
#pragma unroll
    for (int i = 0; i < count; ++i) starts_[i] = start_of(i);
    fetch(scales, first_block);
  }

  /// Before every fourth block. If an f32 were merely copied, the compiler would copy the new one too, and wait for it.
  __forceinline__ void advance(const Sm90Scales& scales, int block) {
#pragma unroll
    for (int i = 0; i < count; ++i) held_[i] = type == f32 ? next_[i] + 0.F : to_float<type>(next_[i]);
    fetch(scales, block + Fragment::lanes_in_row);
  }

  /// `turn` counts the blocks since then. The whole warp calls it.
  __forceinline__ float of(int i, int turn, int quad = Fragment::row(0)) const {
    return isa::shuffle(held_[i], quad * Fragment::lanes_in_row + turn);
  }

 private:
  __forceinline__ void fetch(const Sm90Scales& scales, int block) {
    const int own = smaller(block + Fragment::lane_in_row(), scales.last_block);
    const auto* const values =
        static_cast<const Storage<type>*>(scales.data) + scales.blocks.divide(own).quotient * scales.depth_stride;
#pragma unroll
    for (int i = 0; i < count; ++i) next_[i] = spec.gathers && starts_[i] < 0 ? 0 : values[starts_[i]];
  }

  int starts_[count];
  float held_[count];
  Storage<type> next_[count];
};

/// All that changes from one block of the depth to the next, for one warp's strips.
class DepthScales {
  static constexpr int rows = strips * Fragment::own_rows;

 public:
  /// The columns that lie in one block of B's scales, wherever the tile starts. Each quad looks after one such span.
  static constexpr int span = smaller(spec.tile_n & -spec.tile_n, Sm90Spec::scaled_columns);

  __forceinline__ DepthScales(const Sm90Params& p, const Tile& tile, int first_row, int first_block)
      : p_(scaled(p)), first_(first_block), block_(first_block) {
    const auto rows_in = [&](const Sm90Scales& scales) {
      return [&](int i) { return start_of_row(p, scales, tile, first_row + i / 2 * 64 + Fragment::row(i % 2)); };
    };
    if constexpr (spec.a_scale.deep) a_.open(p_.a_scale, block_, rows_in(p_.a_scale));
    if constexpr (spec.has_zeros) zeros_.open(p_.zeros, block_, rows_in(p_.zeros));
    if constexpr (spec.b_scale.deep) {
      b_.open(p_.b_scale, block_,
              [&](int) { return start_of_scales(p_.b_scale, tile, tile.column + Fragment::row(0) * span); });
    }
  }

  /// Before each block.
  __forceinline__ void advance() {
    turn_ = (block_ - first_) % static_cast<u32>(Fragment::lanes_in_row);
    if (turn_ == 0) {
      if constexpr (spec.a_scale.deep) a_.advance(p_.a_scale, block_);
      if constexpr (spec.has_zeros) zeros_.advance(p_.zeros, block_);
      if constexpr (spec.b_scale.deep) b_.advance(p_.b_scale, block_);
    }
    ++block_;
  }

  __forceinline__ float of_row(int strip, int i) const { return spec.a_scale.deep ? a_.of(2 * strip + i, turn_) : 1; }
  __forceinline__ float zero(int strip, int i) const { return spec.has_zeros ? zeros_.of(2 * strip + i, turn_) : 8; }
  __forceinline__ float of_span(int index) const { return spec.b_scale.deep ? b_.of(0, turn_, index) : 1; }

 private:
  const Sm90ScaledParams& p_;
  int first_, block_, turn_;
  BlockValues<spec.a_scale.type, rows> a_;
  BlockValues<DType::u8, rows> zeros_;
  BlockValues<spec.b_scale.type, 1> b_;
};

/// The scales that stay the same along the depth, and so apply to a finished sum.
class LineScales {
  static constexpr bool of_rows = spec.a_scale.present && !spec.a_scale.deep;
  static constexpr bool of_columns = spec.b_scale.present && !spec.b_scale.deep;

 public:
  __forceinline__ LineScales(const Sm90Params& p, const Tile& tile, int first_row) {
#pragma unroll
    for (int i = 0; of_rows && i < strips * Fragment::own_rows; ++i) {
      const int at = start_of_row(p, scaled(p).a_scale, tile, first_row + i / 2 * 64 + Fragment::row(i % 2));
      rows_[i / 2][i % 2] = spec.gathers && at < 0 ? 0 : load<spec.a_scale.type>(scaled(p).a_scale.data, at);
    }
    if constexpr (of_columns) {
      const Sm90Scales& scales = scaled(p).b_scale;
      columns_.fill([&](int column) {
        return static_cast<const Storage<spec.b_scale.type>*>(
            scales.data)[start_of_scales(scales, tile, tile.column + column)];
      });
    }
  }

  /// Integers become floats here, unless they are the output.
  __forceinline__ void apply(Fragment& sums, int strip, int group) const {
    const Vector<float, 2> columns = of_columns ? columns_.of(group) : Vector<float, 2>{};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float& sum = sums(i / 2, i % 2);
      if constexpr (spec.sums_integers() && !spec.writes_integers) sum = static_cast<float>(__float_as_int(sum));
      // A run-time index would move the array to memory.
      if constexpr (of_rows) sum *= strip == 0 ? rows_[0][i / 2] : rows_[strips - 1][i / 2];
      if constexpr (of_columns) sum *= columns.at[i % 2];
    }
  }

 private:
  float rows_[strips][Fragment::own_rows];
  ColumnValues<spec.b_scale.type, spec.tile_n> columns_;
};

}  // namespace strop::cuda
