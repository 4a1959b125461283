// How the Hopper kernel multiplies 4-bit weights, which are its A and are staged as they are stored.
//
// `wgmma` gives a lane one byte of each word of codes, so the four lanes of a quad all read the whole row. That hides
// under a wide tile's multiplications, but is most of a narrow one's time. There each lane takes a word of its own, and
// B, which is small, is put into the order that follows from that.
#pragma once

#include "cuda/sm90_gemm/scales.cuh"
#include "gpu/device/codes.cuh"

namespace strop::cuda {

inline constexpr int block_k = spec.block_k != 0 ? spec.block_k : 128;
inline constexpr bool reorders_b = spec.packed && spec.tile_n == 16 && block_k >= 64;

/// One warp's part. It keeps its offsets in a stage, which the compiler would work out again at every step.
template <DType type>
class PackedReader {
 public:
  /// Its rows of A start at `row`.
  __forceinline__ PackedReader(int warp, int row) : warp_(warp) {
    if constexpr (spec.packed)
      codes_ = isa::kept_by_lane(reorders_b ? swizzled(pitch, row + lane() % 16, lane() / 16 * 16)
                                            : swizzled(pitch, row + Fragment::row(0), 0));
    if constexpr (reorders_b) {
      // A piece is 8 lines by 32 depths. Lines that are read together lie four apart, and so in different banks.
      const auto at = [&](int line, int vector) {
        return warp / 4 * panel_bytes +
               swizzled(128, warp % 2 * 8 + line / 2 + line % 2 * 4, warp / 2 % 2 * 64 + vector * 16);
      };
      from_ = isa::kept_by_lane(at(Fragment::row(0), Fragment::lane_in_row()));
      to_ = isa::kept_by_lane(at(lane() % 8, lane() / 8));
    }
  }

  /// In place. Of each 32 depths, 8t + i and 8t + i + 4 go to 8i + 2t and the next.
  __forceinline__ void reorder_b(const Ring& ring) const {
    constexpr int panels = ceil_div(spec.tile_k, 64), turns = ceil_div(panels, spec.consumers);
    const auto has = [&](int turn) {
      return (turn + 1) * spec.consumers <= panels || turn * spec.consumers + warp_ / 4 < panels;
    };
    u32 own[turns][4], pairs[4];
#pragma unroll
    for (int turn = 0; turn < turns; ++turn) {
      if (has(turn)) isa::load_shared(own[turn], ring.b() + from_ + turn * spec.consumers * panel_bytes);
    }
#pragma unroll
    for (int turn = 0; turn < turns; ++turn) {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        pairs[i] = isa::pick_bytes(own[turn][i / 2], own[turn][i / 2 + 2], i % 2 == 0 ? 0x5410 : 0x7632);
      if (has(turn)) isa::store_matrices<false>(ring.b() + to_ + turn * spec.consumers * panel_bytes, pairs);
    }
    isa::publish_shared();
  }

  /// Issues one block's multiplications. Its later slices are decoded while the first multiply.
  template <int columns>
  __forceinline__ void multiply(const Ring& ring, const DepthScales& scales, int block, int strip,
                                Sums<16, columns>& partial) const {
    const Codes<type> rows[] = {Codes<type>(scales.zero(strip, 0)), Codes<type>(scales.zero(strip, 1))};
    u32 a[slices][4];
#pragma unroll
    for (int first = 0; first < slices; first += batch) {
      decode(a + first, ring.a() + strip * wgmma::rows * pitch, rows, block * slices + first);
#pragma unroll
      for (int slice = first; slice < first + batch; ++slice) wgmma::settle(a[slice]);
      if (reorders_b && block + strip + first == 0) isa::sync_named(1, spec.consumers * wgmma::threads);
      wgmma::begin();
#pragma unroll
      for (int slice = first; slice < first + batch; ++slice)
        wgmma::multiply<type, false>(partial, a[slice],
                                     operand<false>(ring.b(), 0, block * slices + slice, spec.tile_n), slice > 0);
    }
  }

 private:
  static constexpr int pitch = spec.a_row_bytes(), panel_bytes = spec.tile_n * 128;
  static constexpr int slices = block_k / 16, batch = smaller(slices, 4);

  /// A batch from `slice` on. Sixteen bytes are two slices.
  __forceinline__ void decode(u32 (*a)[4], u32 strip, const Codes<type> (&rows)[2], int slice) const {
    u32 words[4];
    if constexpr (reorders_b) isa::load_matrices<false>(words, __cvta_shared_to_generic(strip + (codes_ ^ slice * 8)));
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const int pair = i / 2 * 2, half = i % 2;
      if constexpr (!reorders_b) isa::load_shared(words, strip + half * 8 * pitch + (codes_ ^ (slice + pair) * 8));
#pragma unroll
      for (int j = 0; j < 4; ++j)
        a[pair + j / 2][j % 2 * 2 + half] =
            reorders_b ? rows[half].of_word(words[i], j) : rows[half].of_byte(words[j], Factor::word());
    }
  }

  int warp_, codes_, from_, to_;
};

}  // namespace strop::cuda
