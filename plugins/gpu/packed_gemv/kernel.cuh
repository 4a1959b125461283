// 4-bit weights times a few rows, as in decoding a token. All that counts is to read the weights once, at the memory's
// pace.
//
//   codes and rows --cp.async--> a ring for each warp --decode--> mma --times the scales--> shared memory --> epilogue
//
// A block has few columns and their whole depth, whose steps its warps take in turn. They meet only to add their sums.
// The weights take the instruction's longer side. A word's codes decode in pairs that lie four apart, so the rows'
// values are paired likewise.
#include "gpu/device/codes.cuh"
#include "gpu/packed_gemv/stages.cuh"

namespace strop::gpu {

inline constexpr DType type = form.a.type;
inline constexpr int lines = spec.columns / Fragment::rows;            ///< The fragments along B...
inline constexpr int tokens = ceil_div(spec.rows, Fragment::columns);  ///< ...and along A.
inline constexpr int stride = spec.warps * spec.step();

static_assert(spec.rows * spec.sums_pitch() * 4 <= spec.ring_bytes());

using Totals = Fragment[lines][tokens];

/// Where a lane reads a stage: the rows' first two slabs, and the codes of each two.
struct Reads {
  const char* rows[2];
  const char* codes[spec.slabs / 2];

  __forceinline__ explicit Reads(char* ring) {
#pragma unroll
    for (int i = 0; i < 2; ++i)
      rows[i] = isa::kept_by_lane(ring + place_in_rows(Factor::line() % spec.rows, i * 64 + Factor::word() * 16));
#pragma unroll
    for (int i = 0; i < spec.slabs / 2; ++i)
      codes[i] = isa::kept_by_lane(ring + swizzled(piece, lane() % 16, (2 * i + lane() / 16) * 16));
  }
};

/// `left` is the depth from this step on.
__forceinline__ void multiply(const Reads& reads, int stage, const LineValues& values, int left, Totals& totals) {
  u32 words[lines][4];
  Totals sums;
#pragma unroll
  for (int slab = 0; slab < spec.slabs; ++slab) {
    const int block = slab / spec.block_slabs;
    u32 pairs[tokens][4];
#pragma unroll
    for (int j = 0; j < tokens; ++j) {
      const int offset = place_in_rows(j * Fragment::columns, slab / 2 * 128) - place_in_rows(0, 0);
      const auto row = *reinterpret_cast<const Vector<u32, 4>*>(reads.rows[slab % 2] + stage + offset);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        pairs[j][i] = isa::pick_bytes(row.at[i / 2], row.at[i / 2 + 2], i % 2 == 0 ? 0x5410 : 0x7632);
    }
#pragma unroll
    for (int line = 0; line < lines; ++line) {
      if (slab % 2 == 0) isa::load_matrices(words[line], reads.codes[slab / 2] + stage + line * Fragment::rows * piece);
      const Codes<type> codes[] = {Codes<type>(values.zero(block, line * Fragment::rows)),
                                   Codes<type>(values.zero(block, line * Fragment::rows + 8))};
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        u32 weights[4];
#pragma unroll
        for (int i = 0; i < 4; ++i)
          weights[i] = codes[i % 2].of_word(words[line][slab % 2 * 2 + i % 2], 2 * half + i / 2);
#pragma unroll
        for (int j = 0; j < tokens; ++j) {
          if (slab % spec.block_slabs + half == 0) sums[line][j] = {};
          multiply_add<type>(sums[line][j], weights, pairs[j][2 * half], pairs[j][2 * half + 1]);
        }
      }
    }
    // A block beyond the depth sums to zero, which an infinite scale must not meet.
    if ((slab + 1) % spec.block_slabs != 0 || (block > 0 && block * spec.block_slabs * spec.slab >= left)) continue;
#pragma unroll
    for (int run = 0; run < 2 * lines; ++run) {
      const float scale = values.scale(block, run * 8);
#pragma unroll
      for (int j = 0; j < 2 * tokens; ++j) {
        float& total = totals[run / 2][j / 2](run % 2, j % 2);
        total = fmaf(sums[run / 2][j / 2](run % 2, j % 2), scale, total);
      }
    }
  }
}

/// While the previous kernel finishes, brings the start of each line and of its scales into L2.
__forceinline__ void prefetch(const ScaledTile& tile) {
  constexpr int sector_pair = 64, bytes = (32 << 10) / spec.columns, lanes = spec.threads() / spec.columns;
  const i64 line = tile.column + threadIdx.x / lanes;
  if (line >= tile.p.n) return;
  const char* const codes = tile.b().bytes(line);
  const int end = smaller(static_cast<int>(tile.p.k / 2), bytes);
  if (form.b.has_scale && threadIdx.x % lanes == 0) isa::prefetch_to_l2(tile.b().scales(tile.b().block_of(line)));
#pragma unroll 4
  for (int byte = threadIdx.x % lanes * sector_pair; byte < end; byte += lanes * sector_pair)
    isa::prefetch_to_l2(codes + byte);
}

__forceinline__ void compute(const ScaledTile& tile, char* shared) {
  const int warp = isa::kept(threadIdx.x / warp_size), end = tile.blank ? 0 : static_cast<int>(tile.p.k);
  char* const ring = shared + warp * spec.ring_bytes();
  const Copies copies(tile, ring);
  const Reads reads(ring);
  LineValues next(tile);
  if constexpr (spec.prefetches) prefetch(tile);
  isa::await_earlier_grids();

  int k = warp * spec.step();
  if (k < end) next.fetch(k);
  copies.start(0, k);
  Totals totals = {};
#pragma unroll 1
  for (int stage = 0; k < end; k += stride, stage = spec.stage_bytes() - stage) {
    copies.start(spec.stage_bytes() - stage, k + stride);
    isa::await_copies<1>();
    __syncwarp();
    const LineValues values = next;
    next.fetch(k + stride);
    multiply(reads, stage, values, end - k, totals);
    __syncwarp();
  }

#pragma unroll
  for (int run = 0; run < 2 * lines; ++run) {
#pragma unroll
    for (int j = 0; j < 2 * tokens; ++j) {
      const int row = j / 2 * Fragment::columns + Fragment::column(j % 2);
      if (row < spec.rows)
        reinterpret_cast<float*>(ring)[row * spec.sums_pitch() + run / 2 * Fragment::rows + Fragment::row(run % 2)] =
            totals[run / 2][j / 2](run % 2, j % 2);
    }
  }
  __syncthreads();
  tile.write([&](int i, int j) {
    float sum = 0;
#pragma unroll
    for (int each = 0; each < spec.warps; ++each)
      sum += reinterpret_cast<const float*>(shared + each * spec.ring_bytes())[i * spec.sums_pitch() + j];
    return sum * Codes<type>::divisor;
  });
}

extern "C" __global__ void __launch_bounds__(spec.threads(), 1) packed_gemv(ScaledParams const __grid_constant__ p) {
  for_each_tile<form.grouped>(p, [](const ScaledTile& tile, char* shared) { compute(tile, shared); });
}

}  // namespace strop::gpu
