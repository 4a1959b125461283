// How a warp's codes and rows reach its stages, and its scales its registers.
#pragma once

#include "gpu/device/tile.cuh"
#include "gpu/shared/scaled.cuh"

namespace strop::gpu {

/// A stage is made of pieces: one for each line's codes, and then the rows' first quarters, their second, and so on.
inline constexpr int piece = spec.step() / 2;
inline constexpr int pieces_in_row = 4;

/// Two rows' slabs are read together, and so lie in different banks.
constexpr int place_in_rows(int row, int byte) {
  return (spec.columns + byte / piece * spec.rows + row) * piece + (byte % piece ^ (piece > 64 ? row % 2 * 64 : 0));
}

class Copies {
  static constexpr int lanes = piece / 16, at_once = warp_size / lanes;  ///< For one piece, and the warp's pieces.
  static constexpr int patterns = 8 / at_once;                           ///< Of the codes' swizzle.
  static constexpr int own_rows = ceil_div(spec.rows, at_once);

 public:
  __forceinline__ Copies(const ScaledTile& tile, char* ring)
      : end_(tile.blank ? 0 : static_cast<int>(tile.p.k)),
        lines_left_(isa::kept_by_lane(static_cast<int>(tile.p.n - tile.column) - own())),
        pitch_(at_once * tile.p.matrices[scaled_b].line_stride),
        codes_(isa::whole(tile.b().bytes(tile.column + own()) + byte())),
        to_rows_(isa::kept_by_lane(ring + place_in_rows(own() % spec.rows, byte_in_row()))) {
#pragma unroll
    for (int i = 0; i < patterns; ++i)
      to_codes_[i] = isa::kept_by_lane(ring + swizzled(piece, i * at_once + own(), byte()));
#pragma unroll
    for (int j = 0; j < own_rows; ++j) {
      const i64 line = tile.line_of_a((j * at_once + own()) % spec.rows);
      row_ends_[j] = line >= 0 ? static_cast<int>(end_) - byte_in_row() / 2 : 0;
      rows_[j] = isa::whole(tile.a().bytes(larger(line, 0LL)) + byte_in_row());
    }
  }

  /// Starts the step at this depth. Beyond the end, the rows are zeros.
  __forceinline__ void start(int stage, u32 k) const {
    if (k < end_) {
      const int lines_left = k + 2 * byte() < end_ ? lines_left_ : 0;
      const char* from = codes_ + k / 2;
#pragma unroll
      for (int i = 0; i < spec.columns / at_once; ++i, from += pitch_)
        isa::copy_async<16>(to_codes_[i % patterns] + stage + i / patterns * 8 * piece, from, i * at_once < lines_left);
#pragma unroll
      for (int first = 0; first < spec.rows * pieces_in_row; first += at_once) {
        const int j = first / at_once % own_rows, skipped = first / spec.rows * piece;
        if (first + own() < spec.rows * pieces_in_row) {
          isa::copy_async<16>(to_rows_ + stage + first * piece, rows_[j] + k * 2 + skipped,
                              static_cast<int>(k) + skipped / 2 < row_ends_[j]);
        }
      }
    }
    isa::commit_copies();
  }

 private:
  static __forceinline__ int own() { return lane() / lanes; }
  static __forceinline__ int byte() { return lane() % lanes * 16; }
  static __forceinline__ int byte_in_row() { return own() / spec.rows * piece + byte(); }

  u32 end_;
  int lines_left_;
  i64 pitch_;
  const char* codes_;
  char* to_rows_;
  char* to_codes_[patterns];
  const char* rows_[own_rows];
  int row_ends_[own_rows];
};

/// A step's scales and zero points. Each lane fetches a few, a step ahead, for the whole warp.
class LineValues {
  static constexpr int blocks = spec.blocks();
  static constexpr int at_once = warp_size / blocks, own = ceil_div(spec.columns, at_once);  ///< Lines.
  static constexpr bool has_scales = form.b.deep && form.b.has_scale;

 public:
  __forceinline__ explicit LineValues(const ScaledTile& tile) : p_(tile.p) {
#pragma unroll
    for (int i = 0; i < own; ++i) {
      const int within = smaller(i * at_once + lane() / blocks, spec.columns - 1);
      const i64 lines = tile.b().block_of(smaller(tile.column + within, p_.n - 1));
      scales_[i] = isa::whole(tile.b().scales(lines)), zeros_[i] = tile.b().zeros(lines);
    }
  }

  __forceinline__ void fetch(int k) {
    const int depth = smaller(k + lane() % blocks * spec.block_slabs * spec.slab, static_cast<int>(p_.k) - 1);
    const u32 index = form.b.deep ? p_.b_block.by_depth.divide(depth).quotient : 0;
#pragma unroll
    for (int i = 0; i < own; ++i) {
      if constexpr (has_scales) scale_[i] = scales_[i][index * p_.matrices[scaled_b + 1].depth_stride];
      if constexpr (form.b.has_zero) zero_[i] = zeros_[i][index * p_.matrices[scaled_b + 2].depth_stride];
    }
  }

  /// These two are for this lane's line among the eight from `first` on.
  __forceinline__ float scale(int block, int first) const {
    return has_scales ? of<form.b.scale>(scale_, block, first) : 1;
  }

  __forceinline__ float zero(int block, int first) const {
    return form.b.has_zero ? of<DType::u8>(zero_, block, first) : 8;
  }

 private:
  template <DType type>
  static __forceinline__ float of(const Storage<type> (&values)[own], int block, int first) {
    return isa::shuffle(to_float<type>(values[first / at_once]), (first % at_once + Factor::line()) * blocks + block);
  }

  const ScaledParams& p_;
  const Storage<form.b.scale>* scales_[own];
  const Storage<DType::u8>* zeros_[own];
  Storage<form.b.scale> scale_[own];
  Storage<DType::u8> zero_[own];
};

}  // namespace strop::gpu
