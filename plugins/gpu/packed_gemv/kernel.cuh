// 4-bit weights times a few rows, as in decoding a token. All that counts is to read the weights once, at the memory's
// pace.
//
//   codes and rows --cp.async--> a ring for each warp --decode--> mma --times the scales--> shared memory --> epilogue
//
// A block has few columns and their whole depth, whose steps its warps take in turn. They meet only to add their sums.
// The weights take the instruction's longer side. A word's codes decode in pairs that lie four apart, so the rows'
// values are paired likewise.
#include "gpu/device/codes.cuh"
#include "gpu/device/tile.cuh"
#include "gpu/shared/scaled.cuh"

namespace strop::gpu {

inline constexpr DType type = form.a.type;
inline constexpr int lines = spec.columns / Fragment::rows;             ///< The fragments along B...
inline constexpr int tokens = ceil_div(spec.rows, Fragment::columns);  ///< ...and along A.
inline constexpr int blocks = spec.slabs / spec.block_slabs;            ///< Of scales, in a step.
inline constexpr int stride = spec.warps * spec.step;
inline constexpr int piece = 64;  ///< The bytes that a quad of lanes copies: a line's codes, or a row's slab.
inline constexpr int quads = warp_size / Fragment::lanes_in_row;

static_assert(spec.rows * spec.sums_pitch() * 4 <= spec.ring_bytes());

/// Fills a warp's stages. Each has the codes by lines, and then the rows by slabs.
class Copies {
  static constexpr int of_b = spec.columns / quads, of_a = ceil_div(spec.rows * spec.slabs, quads);

 public:
  __forceinline__ Copies(const ScaledTile& tile, char* ring)
      : end_(tile.blank ? 0 : static_cast<int>(tile.p.k)),
        lines_left_(isa::kept_by_lane(static_cast<int>(tile.p.n - tile.column) - Factor::line())),
        pitch_(quads * tile.p.matrices[scaled_b].line_stride),
        codes_(isa::whole(tile.b().bytes(tile.column + Factor::line()) + Factor::word() * 16)),
        to_codes_(isa::kept_by_lane(ring + swizzled(piece, Factor::line(), Factor::word() * 16))),
        to_rows_(isa::kept_by_lane(ring + spec.columns * piece + lane() * 16)) {
#pragma unroll
    for (int j = 0; j < tokens; ++j) {
      const i64 line = tile.line_of_a((j * quads + Factor::line()) % spec.rows);
      present_[j] = line >= 0;
      rows_[j] = isa::whole(tile.a().bytes(larger(line, 0LL)) + Factor::line() / spec.rows * piece + Factor::word() * 16);
    }
  }

  /// Beyond the depth, the rows are zeros.
  __forceinline__ void start(int stage, u32 k) const {
    if (k < end_) {
      const int lines_left = k + Factor::word() * spec.slab < end_ ? lines_left_ : 0;
      const char* from = codes_ + k / 2;
#pragma unroll
      for (int i = 0; i < of_b; ++i, from += pitch_)
        isa::copy_async<16>(to_codes_ + stage + i * quads * piece, from, i * quads < lines_left);
#pragma unroll
      for (int j = 0; j < of_a; ++j) {
        const int first = j * quads / spec.rows, slab = first + Factor::line() / spec.rows;
        if (slab < spec.slabs) {
          isa::copy_async<16>(to_rows_ + stage + j * quads * piece, rows_[j % tokens] + k * 2 + first * piece,
                              present_[j % tokens] && k + slab * spec.slab < end_);
        }
      }
    }
    isa::commit_copies();
  }

 private:
  u32 end_;
  int lines_left_;
  i64 pitch_;
  const char* codes_;
  char *to_codes_, *to_rows_;
  const char* rows_[tokens];
  bool present_[tokens];
};

/// A step's scales and zero points. Each lane fetches those of one line or two, a step ahead, for the whole warp.
class LineValues {
  static constexpr int own = ceil_div(spec.columns, warp_size);

 public:
  __forceinline__ explicit LineValues(const ScaledTile& tile) : p_(tile.p) {
#pragma unroll
    for (int i = 0; i < own; ++i) {
      const i64 block = tile.b().block_of(smaller(tile.column + i * warp_size + lane() % spec.columns, p_.n - 1));
      scales_[i] = isa::whole(tile.b().scales(block)), zeros_[i] = tile.b().zeros(block);
    }
  }

  __forceinline__ void fetch(u32 k) {
#pragma unroll
    for (int block = 0; block < blocks; ++block) {
      const u32 first = smaller<u32>(k + block * spec.block_slabs * spec.slab, p_.k - 1);
      const u32 index = form.b.deep ? p_.b_block.by_depth.divide(first).quotient : 0;
#pragma unroll
      for (int i = 0; i < own; ++i) {
        if (form.b.deep && form.b.has_scale) scale_[block][i] = scales_[i][index * p_.matrices[scaled_b + 1].depth_stride];
        if (form.b.has_zero) zero_[block][i] = zeros_[i][index * p_.matrices[scaled_b + 2].depth_stride];
      }
    }
  }

  /// For this lane's line of each run of eight.
  __forceinline__ float scale(int block, int run) const {
    return form.b.deep && form.b.has_scale ? of(run, to_float<form.b.scale>(scale_[block][run * quads / warp_size])) : 1;
  }

  __forceinline__ float zero(int block, int run) const {
    return form.b.has_zero ? of(run, zero_[block][run * quads / warp_size]) : 8;
  }

 private:
  static __forceinline__ float of(int run, float value) {
    return isa::shuffle(value, run * quads % warp_size + Factor::line());
  }

  const ScaledParams& p_;
  const Storage<form.b.scale>* scales_[own];
  const Storage<DType::u8>* zeros_[own];
  Storage<form.b.scale> scale_[blocks][own];
  Storage<DType::u8> zero_[blocks][own];
};

using Totals = Fragment[lines][tokens];

/// Where a lane reads a stage: the rows, and the codes of each two slabs.
struct Reads {
  const char* rows;
  const char* codes[spec.slabs / 2];

  __forceinline__ explicit Reads(char* ring)
      : rows(isa::kept_by_lane(ring + (spec.columns + Factor::line() % spec.rows) * piece + Factor::word() * 16)) {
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
      const auto row = *reinterpret_cast<const Vector<u32, 4>*>(reads.rows + stage + (slab * spec.rows + j * quads) * piece);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        pairs[j][i] = isa::pick_bytes(row.at[i / 2], row.at[i / 2 + 2], i % 2 == 0 ? 0x5410 : 0x7632);
    }
#pragma unroll
    for (int line = 0; line < lines; ++line) {
      if (slab % 2 == 0) isa::load_matrices(words[line], reads.codes[slab / 2] + stage + line * Fragment::rows * piece);
      const Codes<type> codes[] = {Codes<type>(values.zero(block, 2 * line)),
                                   Codes<type>(values.zero(block, 2 * line + 1))};
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        u32 weights[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) weights[i] = codes[i % 2].of_word(words[line][slab % 2 * 2 + i % 2], 2 * half + i / 2);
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
      const float scale = values.scale(block, run);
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
  constexpr int lanes = spec.threads() / spec.columns;
  const i64 line = tile.column + threadIdx.x / lanes;
  if (line >= tile.p.n || spec.ahead == 0) return;
  const char* const codes = tile.b().bytes(line);
  const int end = smaller(static_cast<int>(tile.p.k / 2), spec.ahead * 1024 / spec.columns);
  if (form.b.has_scale && threadIdx.x % lanes == 0) isa::prefetch_to_l2(tile.b().scales(tile.b().block_of(line)));
#pragma unroll 4
  for (int byte = threadIdx.x % lanes * piece; byte < end; byte += lanes * piece) isa::prefetch_to_l2(codes + byte);
}

__forceinline__ void compute(const ScaledTile& tile, char* shared) {
  const int warp = isa::kept(threadIdx.x / warp_size), end = tile.blank ? 0 : static_cast<int>(tile.p.k);
  char* const ring = shared + warp * spec.ring_bytes();
  const Copies copies(tile, ring);
  const Reads reads(ring);
  LineValues next(tile);
  if constexpr (!form.grouped) prefetch(tile), isa::await_earlier_grids();

  int k = warp * spec.step;
  if (k < end) next.fetch(k);
#pragma unroll
  for (int stage = 0; stage < spec.stages - 1; ++stage) copies.start(stage * spec.stage_bytes(), k + stage * stride);
  Totals totals = {};
  int read = 0, written = spec.ring_bytes() - spec.stage_bytes();
#pragma unroll 1
  for (; k < end; k += stride) {
    copies.start(written, k + (spec.stages - 1) * stride);
    isa::await_copies<spec.stages - 1>();
    __syncwarp();
    const LineValues values = next;
    next.fetch(k + stride);
    multiply(reads, read, values, end - k, totals);
    __syncwarp();
    written = read;
    read = read + spec.stage_bytes() == spec.ring_bytes() ? 0 : read + spec.stage_bytes();
  }

#pragma unroll
  for (int run = 0; run < 2 * lines; ++run) {
#pragma unroll
    for (int j = 0; j < 2 * tokens; ++j) {
      const int row = j / 2 * Fragment::columns + Fragment::column(j % 2);
      if (row < spec.rows)
        reinterpret_cast<float*>(ring)[row * spec.sums_pitch() + run * quads + Factor::line()] = totals[run / 2][j / 2](run % 2, j % 2);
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

extern "C" __global__ void __launch_bounds__(spec.threads(), spec.blocks)
    packed_gemv(ScaledParams const __grid_constant__ p) {
  for_each_tile<form.grouped>(p, [](const ScaledTile& tile, char* shared) { compute(tile, shared); });
}

}  // namespace strop::gpu
