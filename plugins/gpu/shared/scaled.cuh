// What the portable kernels for scaled and grouped GEMMs share: finding a block's tile, and finishing its sums.
#pragma once

#include "gpu/device/epilogue.cuh"
#include "gpu/device/groups.cuh"
#include "gpu/shared/scaled_spec.hpp"

namespace strop::gpu {

constexpr ScaledForm form = spec.form;
using Steps = Epilogue<form.epilogue>;

/// A factor's lines in one batch.
template <FactorForm of, int first>
struct Lines {
  const ScaledParams& p;
  const Offsets<scaled_tensors>& batch;

  /// In elements, or for a packed factor in bytes.
  __forceinline__ i64 start(i64 line) const { return batch.of[first] + line * p.matrices[first].line_stride; }
  __forceinline__ const char* bytes(i64 line) const {
    return static_cast<const char*>(p.matrices[first].data) + start(line) * size_of(of.type);
  }
  __forceinline__ const ScaledParams::Block& block() const { return first == scaled_a ? p.a_block : p.b_block; }

  /// These two take the numbers of a block. A row that no row of A stands behind has none, and is negative.
  __forceinline__ float scale(i64 lines, i64 depth = 0) const {
    return !of.has_scale || lines < 0 ? 1 : load<of.scale>(p.matrices[first + 1].data, place(first + 1, lines, depth));
  }

  __forceinline__ int zero(i64 lines, i64 depth = 0) const {
    if constexpr (of.has_zero)
      return static_cast<int>(load<of.type>(p.matrices[first + 2].data, place(first + 2, lines, depth)));
    return of.packed ? 8 : 0;
  }

  /// Where those of a block of lines start.
  __forceinline__ const Storage<of.scale>* scales(i64 lines) const {
    return static_cast<const Storage<of.scale>*>(p.matrices[first + 1].data) + place(first + 1, lines, 0);
  }

  __forceinline__ const Storage<of.type>* zeros(i64 lines) const {
    return static_cast<const Storage<of.type>*>(p.matrices[first + 2].data) + place(first + 2, lines, 0);
  }

  __forceinline__ i64 block_of(i64 line) const { return line < 0 || block().lines == 1 ? line : line / block().lines; }

 private:
  __forceinline__ i64 place(int tensor, i64 lines, i64 depth) const {
    return batch.of[tensor] + lines * p.matrices[tensor].line_stride + depth * p.matrices[tensor].depth_stride;
  }
};

struct ScaledTile {
  const ScaledParams& p;
  i64 row = 0, end_row = 0, column;
  bool blank = false;  ///< It lies after the last group.
  Offsets<scaled_tensors> batch;

  /// The whole block calls it. A grouped GEMM's last tiles may have no row.
  __forceinline__ ScaledTile(const ScaledParams& p, i64 index)
      : p(p), column(index / p.down % p.across * spec.tile_n()) {
    const i64 down = index % p.down;
    i64 matrix = index / p.down / p.across;
    if constexpr (form.grouped) {
      scan_groups<spec.tile_m()>(p.groups, static_cast<int>(p.m), [&](const Group& own) {
        const int holder = isa::count_lanes(own.end_tile <= down);
        if (holder == warp_size) return false;
        matrix = isa::shuffle(own.index, holder);
        row = isa::shuffle(own.start + (static_cast<int>(down) - own.first_tile) * spec.tile_m(), holder);
        end_row = isa::shuffle(own.stop, holder);
        return true;
      });
      blank = matrix == p.groups.count || row == end_row;
    } else {
      row = down * spec.tile_m(), end_row = p.m;
    }
    batch = {p.batches, matrix};
  }

  __forceinline__ Lines<form.a, scaled_a> a() const { return {p, batch}; }
  __forceinline__ Lines<form.b, scaled_b> b() const { return {p, batch}; }

  /// The lines of A and of B behind those of the tile. Negative where there is none.
  __forceinline__ i64 line_of_a(int within) const {
    return row + within >= end_row ? -1
           : form.gathers          ? source_row<form.indices>(p.groups, row + within)
                                   : row + within;
  }
  __forceinline__ i64 line_of_b(int within) const { return column + within < p.n ? column + within : -1; }

  /// Writes all outputs. `sum_of(row, column)` counts within the tile, and has had the scales that change along the
  /// depth.
  template <class SumOf>
  __forceinline__ void write(SumOf sum_of) const {
    constexpr int parts = form.epilogue.gated ? 2 : 1, across = spec.tile_n() / parts;
    const auto place = [this](int tensor, i64 down, i64 along) {
      return batch.of[tensor] + down * p.matrices[tensor].line_stride + along * p.matrices[tensor].depth_stride;
    };
#pragma unroll 1
    for (int turn = threadIdx.x; turn < spec.tile_m() * across; turn += spec.threads()) {
      const int i = turn / across, j = turn % across * parts;
      if (row + i >= end_row || column + j >= p.n) continue;
      const i64 at = place(scaled_out, row + i, (column + j) / parts);
      if (blank) {
        store<form.epilogue.out>(p.epilogue.out, at, 0.F);
      } else if constexpr (form.writes_integers) {
        static_cast<int*>(p.epilogue.out)[at] = static_cast<int>(sum_of(i, j));
      } else {
        float sums[parts];
        Steps::Channel channels[parts];
#pragma unroll
        for (int part = 0; part < parts; ++part) {
          sums[part] = static_cast<float>(sum_of(i, j + part));
          if constexpr (!form.a.deep) sums[part] *= a().scale(a().block_of(line_of_a(i)));
          if constexpr (!form.b.deep) sums[part] *= b().scale(b().block_of(column + j + part));
          channels[part] = Steps{p.epilogue}.channel(column + j + part);
        }
        Steps{p.epilogue}.write<parts>(sums, channels, at, place(scaled_addend, row + i, column + j));
      }
    }
  }
};

/// The whole of a kernel. Unless this `waits` for the earlier ones, `compute` must.
template <bool waits = true, class Compute>
__forceinline__ void for_each_tile(const ScaledParams& p, Compute compute) {
  char* const shared = isa::shared_memory();
  if constexpr (waits) isa::await_earlier_grids();
  for (i64 index = blockIdx.x; index < p.tiles; index += gridDim.x) {
    compute(ScaledTile(p, index), shared);
    __syncthreads();
  }
}

}  // namespace strop::gpu
