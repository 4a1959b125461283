// True f32 on the tensor cores. A value is the exact sum of three parts in bf16, and six of the nine products of parts
// give all of a product that f32 can hold.
//
// Values are first scaled up, so that the smallest subnormal has parts too. One that is then not finite, or a sum that
// overflows, makes its outputs NaN, and those alone are computed again by FMAs.
#pragma once

#include "cuda/hopper/wgmma.cuh"
#include "cuda/sm90_gemm/producer.cuh"
#include "cuda/sm90_gemm/repack.cuh"

namespace strop::cuda {

inline constexpr float part_scale = 0x1p24F;

/// Of two values, from the largest part to the smallest.
struct PairParts {
  u32 at[Sm90Spec::parts];

  __forceinline__ PairParts(float first, float second) {
    first *= part_scale, second *= part_scale;
#pragma unroll
    for (u32& part : at) {
      part = isa::pack<bf16>(first, second);
      first -= unpack<bf16>(part, 0), second -= unpack<bf16>(part, 1);
    }
  }
};

/// The whole of a kernel, which writes B as [line][step][part][depth]. A value that has no parts becomes a NaN, and
/// its bits follow in place of the other two.
__forceinline__ void split_operand(const RepackJob& job) {
  constexpr int pairs = Sm90Spec::split_run / 2;
  constexpr u32 poison = 0x7fff;
  const int index = blockIdx.x * RepackParams::threads + threadIdx.x;
  isa::await_earlier_grids();
  if (index >= job.vectors) return;
  const RepackPlace<float, Sm90Spec::split_run> place(job, index);
  float values[2 * pairs];
#pragma unroll
  for (int i = 0; i < 2 * pairs; ++i) values[i] = place.column + i < job.width ? place.from[i * job.element_stride] : 0;

  Vector<u32, pairs> runs[Sm90Spec::parts];
#pragma unroll
  for (int i = 0; i < pairs; ++i) {
    PairParts parts(values[2 * i], values[2 * i + 1]);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (fabsf(unpack<bf16>(parts.at[0], half)) <= info_of(bf16).largest) continue;
      const u32 bits = __float_as_uint(values[2 * i + half]);
      const u32 halves[] = {poison, bits >> 16, bits & 0xffff};
#pragma unroll
      for (int part = 0; part < Sm90Spec::parts; ++part)
        parts.at[part] = (parts.at[part] & ~(0xffffU << 16 * half)) | halves[part] << 16 * half;
    }
#pragma unroll
    for (int part = 0; part < Sm90Spec::parts; ++part) runs[part].at[i] = parts.at[part];
  }
  u16* to = reinterpret_cast<u16*>(place.row) + Sm90Spec::first_part(place.column);
#pragma unroll
  for (int part = 0; part < Sm90Spec::parts; ++part)
    *reinterpret_cast<Vector<u32, pairs>*>(to + part * Sm90Spec::split_depth) = runs[part];
}

/// The value that `split_operand` has stored from there on.
__forceinline__ float joined(const u16* parts) {
  const u16 middle = parts[Sm90Spec::split_depth], low = parts[2 * Sm90Spec::split_depth];
  const float high = to_float<bf16>(parts[0]);
  return high != high ? __uint_as_float(u32{middle} << 16 | low)
                      : (high + (to_float<bf16>(middle) + to_float<bf16>(low))) * (1 / part_scale);
}

/// A warp's 16 rows of a stage of A, split in its registers.
struct SplitRows {
  static constexpr int slices = Sm90Spec::split_depth / 16;

  u32 words[slices][Sm90Spec::parts][4];

  __forceinline__ SplitRows(u32 stage, int first_row) {
#pragma unroll
    for (int i = 0; i < 4 * slices; ++i) {
      const int row = first_row + Factor::line_block(Side::a, i % 4) * 8 + Factor::line();
      const int depth = i / 4 * 16 + Factor::depth_block(Side::a, i % 4) * 8 + Factor::depth(0);
      float pair[2];
      if constexpr (spec.a_across) {
#pragma unroll
        for (int j = 0; j < 2; ++j)
          pair[j] = isa::load_shared(stage + swizzled(128, row / 32 * spec.tile_k + depth + j, row % 32 * 4));
      } else {
        isa::load_shared(pair, stage + swizzled(128, row, depth * 4));
      }
      const PairParts parts(pair[0], pair[1]);
#pragma unroll
      for (int part = 0; part < Sm90Spec::parts; ++part) words[i / 4][part][i % 4] = parts.at[part];
    }
#pragma unroll
    for (int i = 0; i < slices * Sm90Spec::parts; ++i) wgmma::settle(words[i % slices][i / slices]);
  }
};

/// One output's share of the depth, straight from global memory.
__forceinline__ float plain_sum(const Sm90Params& p, const Tile& tile, Steps steps, int row, int column) {
  const Sm90Sources& from = extended(p).sources;
  const Corner corner(p.pixels, row);
  DepthCursor at(p, tile, steps.first);
  float sum = 0;
#pragma unroll 1
  for (int step = 0; step < steps.count && sum == sum; ++step, at.advance(p, tile)) {
    const int third = spec.windows == 0 ? tile.outer_batch : at.in_filter;
    const u16* b = from.b + column * from.b_strides.row + third * from.b_strides.outer_batch +
                   tile.inner_batch * from.b_strides.inner_batch + Sm90Spec::first_part(at.k);
    const float* a = from.a + corner.image * from.a_strides.row + tile.outer_batch * from.a_strides.outer_batch +
                     tile.inner_batch * from.a_strides.inner_batch + at.k * from.a_strides.column;
    bool inside = true;
#pragma unroll
    for (int dim = 0; dim < spec.windows; ++dim) {
      const int pixel = corner.pixel[dim] + at.shift[dim];
      inside &= static_cast<u32>(pixel) < from.extent[dim];
      a += pixel * from.pixel_strides[dim];
    }
    float own = 0;
#pragma unroll 2
    for (int k = 0; k < smaller(spec.tile_k, from.channels - at.k); ++k)
      own = fmaf(inside ? a[k * from.a_strides.column] : 0, joined(b + k), own);
    sum += own;
  }
  return sum;
}

/// Undoes the scale, and mends the sums that have left the range.
template <int columns>
__forceinline__ void unscale(const Sm90Params& p, const Tile& tile, Steps steps, int first_row,
                             Sums<16, columns>& sums) {
  constexpr int count = columns / 2;
  static_assert(count <= 64);
  u64 lost = 0;
#pragma unroll
  for (int i = 0; i < count; ++i) {
    if (!(fabsf(sums(i % 2, i / 2)) < 0x1p127F)) lost |= u64{1} << i;
    sums(i % 2, i / 2) *= 1 / (part_scale * part_scale);
  }
#pragma unroll 1
  for (; lost != 0; lost &= lost - 1) {
    const int which = __ffsll(lost) - 1;
    const int row = tile.row + first_row + sums.row(which % 2), column = tile.column + sums.column(which / 2);
    if (row >= p.m || column >= p.n) continue;
    const float sum = plain_sum(p, tile, steps, row, column);
#pragma unroll
    for (int i = 0; i < count; ++i) sums(i % 2, i / 2) = i == which ? sum : sums(i % 2, i / 2);
  }
}

/// A tile's products for the warp whose rows start at `first_row`. The tensor cores round towards zero, so each step
/// starts from its smallest terms, and is added to the sums outside them. While a consumer splits or adds, the
/// others multiply.
template <int columns>
__forceinline__ void multiply_parts(const Sm90Params& p, const Tile& tile, Ring& ring, int first_row,
                                    Sums<16, columns>& sums) {
  struct Term {
    int a, b;
  };
  constexpr Term terms[] = {{2, 0}, {0, 2}, {1, 1}, {1, 0}, {0, 1}, {0, 0}};
  const Steps steps(p, tile);
  Sums<16, columns> partial;
  sums = {};
  ring.start_tile();
#pragma unroll 1
  for (int step = 0; step < steps.count; ++step, ring.advance()) {
    ring.await_full();
    const SplitRows rows(ring.a(), first_row);
    const u64 b = wgmma::describe<2 * Sm90Spec::split_depth>(ring.b());
    wgmma::begin();
#pragma unroll
    for (int i = 0; i < 6 * SplitRows::slices; ++i) {
      const Term term = terms[i / SplitRows::slices];
      const int slice = i % SplitRows::slices;
      wgmma::multiply<bf16, false>(partial, rows.words[slice][term.a],
                                   wgmma::moved(b, term.b * spec.b_bytes() / Sm90Spec::parts + slice * 32), i > 0);
    }
    wgmma::commit();
    wgmma::await<0>();
    wgmma::settle(partial);
    ring.release(ring.empty());
#pragma unroll
    for (int i = 0; i < columns / 2; ++i) sums(i % 2, i / 2) += partial(i % 2, i / 2);
  }
  unscale(p, tile, steps, first_row, sums);
}

}  // namespace strop::cuda
