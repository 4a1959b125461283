// The Hopper kernel's main loop for products whose sums leave the tensor cores after each block of the depth: fp8,
// whose sums are narrow there, and all whose scales change along the depth.
//
//   8 bits: stage ---------------------------wgmma--> a block's sums --times its scales--> sums in f32
//   4 bits: stage --> code - zero in registers --wgmma--^
//
// While a consumer decodes or adds, the others multiply. No weight is rounded, and the codes are read as they are
// stored.
#pragma once

#include "cuda/sm90_gemm/packed.cuh"

namespace strop::cuda {

/// Issues one block's multiplications in 8 bits, for the 64 rows from `row` on and some columns.
template <int columns>
__forceinline__ void multiply_block(const Ring& ring, int block, int row, int column, Sums<16, columns>& partial) {
  constexpr int slices = block_k / wgmma::depth_bytes;
  wgmma::begin();
#pragma unroll
  for (int slice = block * slices; slice < (block + 1) * slices; ++slice) {
    wgmma::multiply_bytes<spec.input, spec.b_input>(partial, operand<false>(ring.a(), row, slice, ring.a_rows()),
                                                    operand<false>(ring.b(), column, slice, spec.tile_n),
                                                    slice % slices > 0);
  }
}

/// A tile's products for the consumer whose rows start at `first_row`.
template <int columns>
__forceinline__ void multiply_blocks(const Sm90Params& p, const Tile& tile, Ring& ring, int first_row, int warp,
                                     Sums<16, columns> (&sums)[strips]) {
  constexpr int blocks = ceil_div(spec.tile_k, block_k);
  constexpr int width = spec.block_columns();
  constexpr int pieces = strips * columns / width;
  const Steps steps(p, tile);
  DepthScales scales(p, tile, tile.row + first_row + warp % 4 * 16, steps.first * blocks);
  const PackedReader<spec.input> packed(warp, first_row + warp % 4 * 16);
  Sums<16, width> partial;
#pragma unroll
  for (auto& strip : sums) strip = {};
  ring.start_tile();
#pragma unroll 1
  for (int left = isa::kept(steps.count); left > 0; --left, ring.advance()) {
    await_stage(ring);
    if constexpr (reorders_b) packed.reorder_b(ring);
#pragma unroll
    for (int i = 0; i < blocks * pieces; ++i) {
      const int strip = i % pieces * width / columns, column = i * width % columns;
      if (i % pieces == 0) scales.advance();
      if constexpr (spec.packed) {
        packed.multiply(ring, scales, i / pieces, strip, partial);
      } else {
        multiply_block(ring, i / pieces, first_row + strip * wgmma::rows, column, partial);
      }
      wgmma::commit();
      const float of_rows[] = {scales.of_row(strip, 0), scales.of_row(strip, 1)};
      float factors[ceil_div(width, DepthScales::span)][Fragment::own_rows];
#pragma unroll
      for (int j = 0; j < width; j += DepthScales::span) {
        const float of_span = scales.of_span((column + j) / DepthScales::span);
        factors[j / DepthScales::span][0] = of_rows[0] * of_span,
                    factors[j / DepthScales::span][1] = of_rows[1] * of_span;
      }
      wgmma::await<0>();
      wgmma::settle(partial);
      if (i + 1 == blocks * pieces) ring.release(ring.empty());
#pragma unroll
      for (int j = 0; j < width / 2; ++j) {
        const float term =
            is_real(spec.input) ? partial(j % 2, j / 2) : static_cast<float>(__float_as_int(partial(j % 2, j / 2)));
        float& sum = sums[strip](j % 2, column / 4 + j / 2);
        sum = spec.a_scale.deep || spec.b_scale.deep ? fmaf(term, factors[j * 2 / DepthScales::span][j % 2], sum)
                                                     : sum + term;
      }
    }
  }
#pragma unroll
  for (int i = 0; spec.packed && i < strips * columns / 2; ++i)
    sums[i / (columns / 2)](i % 2, i / 2 % (columns / 4)) *= Codes<spec.input>::divisor;
}

}  // namespace strop::cuda
