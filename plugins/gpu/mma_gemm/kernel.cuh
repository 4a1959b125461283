// GEMM and convolution on the tensor cores of every GPU from sm_80 on.
//
//   global --cp.async, gathered--> a ring of stages --ldmatrix--> mma --> epilogue --> global
//
// Columns of B are staged in an order that leaves each lane with eight neighbouring outputs, so that the epilogue needs
// no shared memory. A split depth goes through the workspace.
#include "gpu/shared/contraction.cuh"

namespace strop::gpu {

using Map = Locator<spec.problem>;
using Index = Map::Index;
using Place = Map::Place;

inline constexpr int warp_m = spec.tile_m / spec.warps_m;
inline constexpr int warp_n = spec.tile_n / spec.warps_n;
inline constexpr int element_bytes = size_of(spec.problem.a);
inline constexpr int mma_k = 32 / element_bytes;
inline constexpr bool shuffled = spec.out_vector == 8;

static_assert(warp_m % 16 == 0 && warp_n % 32 == 0 && spec.tile_k % mma_k == 0 && (!shuffled || spec.b.along_depth));

/// The column of the tile that stands at this line of the staged B.
constexpr int column_at(int line) { return shuffled ? (line & ~31) | Sums<16, 32>::dealt(line & 31) : line; }

/// One thread's part in staging A (`is_a`) or B, and in reading it back.
template <bool is_a>
class Stream {
  using Element = Storage<spec.problem.a>;
  using Share = TileShare<is_a ? spec.a : spec.b, is_a ? spec.tile_m : spec.tile_n, spec.tile_k, spec.threads()>;
  static constexpr Walk walk = is_a ? spec.a : spec.b;
  static constexpr int row_bytes = element_bytes * (walk.along_depth ? spec.tile_k : is_a ? spec.tile_m : spec.tile_n);
  static constexpr int start = is_a ? 0 : spec.tile_m * spec.tile_k * element_bytes;
  /// `ldmatrix` transposes only 16-bit values.
  static constexpr bool by_words = element_bytes == 4 && !walk.along_depth;

 public:
  __forceinline__ Stream(const Map& map, Index base, Index first_line)
      : data_(isa::whole(static_cast<const Element*>(is_a ? map.p.a : map.p.b) + base)) {
#pragma unroll
    for (int i = 0; i < Share::distinct_lines; ++i) {
      places_[i] = map.line<is_a>(first_line + (is_a ? Share::line(i) : column_at(Share::line(i))), walk);
    }
  }

  __forceinline__ void fetch(const Map& map, Index first_k, Index end_k, char* stage) const {
#pragma unroll
    for (int i = 0; i < Share::loads; ++i) {
      const Place& at = places_[i % Share::distinct_lines];
      const Place deep = map.depth(first_k + Share::depth(i), end_k);
      isa::copy_async<element_bytes * walk.vector>(stage + place(Share::line(i), Share::depth(i)),
                                                   data_ + (is_a ? at.a + deep.a : at.b + deep.b),
                                                   deep.valid && (!is_a || map.inside(at, deep)));
    }
  }

  /// Reads 16 lines by `mma_k` of depth, `lines_on` after the warp's first line: one operand of an mma for A, or two
  /// for B.
  static __forceinline__ void read(u32 (&words)[4], const char* stage, int first_line, int lines_on, int depth) {
    constexpr Side side = is_a ? Side::a : Side::b;
    if constexpr (by_words) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int at = place(first_line + lines_on + Factor::line_block(side, i) * 8 + Factor::line(), Factor::word());
        words[i] = *reinterpret_cast<const u32*>(stage + at + (depth + Factor::depth_block(side, i) * 4) * row_bytes);
      }
    } else {
      using Address = MatrixAddress<side, walk.along_depth>;
      const int line = first_line + Address::line();
      const int own_depth = Address::depth() * 2 / element_bytes;
      // Whole rows further on, the swizzle repeats.
      const int at = walk.along_depth ? place(line, own_depth + depth) + lines_on * row_bytes
                                      : place(line + lines_on, own_depth) + depth * row_bytes;
      isa::load_matrices<!walk.along_depth>(words, stage + at);
    }
    if constexpr (element_bytes == 4) {
#pragma unroll
      for (u32& word : words) word = isa::round_to_tf32(word);
    }
  }

 private:
  /// A staged tile lies as its tensor does.
  static __forceinline__ int place(int line, int depth) {
    if constexpr (by_words) return start + depth * row_bytes + (4 * line ^ (depth & 3) * 32);
    return start +
           (walk.along_depth ? swizzled(row_bytes, line, element_bytes * depth) : swizzled(row_bytes, depth, 2 * line));
  }

  const Element* data_;
  Place places_[Share::distinct_lines];
};

using Tile = Sums<warp_m, warp_n>;

/// The factors of a warp's rows of A. Those of one depth are asked for together, so they cost one wait.
class RowScales {
 public:
  __forceinline__ RowScales(const ContractionParams& p, Index first_row) : p_(p) {
#pragma unroll
    for (int i = 0; spec.scaled && i < Tile::own_rows; ++i) {
      const int row = static_cast<int>(smaller<i64>(first_row + Tile::row(i), p.m - 1));
      starts_[i] = p.scaled_rows.divide(row).quotient * static_cast<int>(p.a_scale_stride);
    }
  }

  /// Those for the mmas that start at depth `k`.
  __forceinline__ void load(Index k, Index end_k) {
#pragma unroll
    for (int i = 0; i < 2 * Tile::own_rows; ++i) {
      const Index depth = k + i % 2 * 8 + Factor::depth(0);
      const u32 pair = static_cast<const u32*>(p_.a_scale)[(starts_[i / 2] + smaller<Index>(depth, end_k - 2)) / 2];
      pairs_[i / 2][i % 2] = depth < end_k ? pair : 0;
    }
  }

  /// To the operand of the warp's `down`th mma.
  template <DType type = spec.problem.a>
  __forceinline__ void apply(u32 (&a)[4], int down) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const u32 pair = pairs_[2 * down + Factor::line_block(Side::a, i)][Factor::depth_block(Side::a, i)];
      a[i] =
          isa::pack<type>(unpack<type>(a[i], 0) * unpack<type>(pair, 0), unpack<type>(a[i], 1) * unpack<type>(pair, 1));
    }
  }

 private:
  const ContractionParams& p_;
  int starts_[Tile::own_rows];
  u32 pairs_[Tile::own_rows][2];
};

class WarpTile {
 public:
  /// `prepare(a, down)` may change an operand of A.
  template <class Prepare>
  __forceinline__ void multiply(const char* stage, int depth, Prepare prepare) {
    u32 b[warp_n / 16][4];
#pragma unroll
    for (int j = 0; j < warp_n / 16; ++j) Stream<false>::read(b[j], stage, first_column(), j * 16, depth);
#pragma unroll
    for (int i = 0; i < Tile::down; ++i) {
      u32 a[4];
      Stream<true>::read(a, stage, first_row(), i * 16, depth);
      prepare(a, i);
#pragma unroll
      for (int j = 0; j < Tile::across; ++j)
        multiply_add<spec.problem.a>(sums_.fragments[i][j], a, b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
    }
  }

  __forceinline__ void write(const Map& map, const Map::Work& work) const {
    const Place base = map.batch(work.batch);
#pragma unroll
    for (int j = 0; j < Tile::own_columns; j += spec.out_vector) {
      const Index column =
          work.first_column + first_column() + (shuffled ? j / 8 * 32 + Sums<16, 32>::first_dealt() : Tile::column(j));
      Map::Channel channels[spec.out_vector];
#pragma unroll
      for (int v = 0; v < spec.out_vector; ++v) channels[v] = map.channel(work.batch, column + v);
#pragma unroll
      for (int i = 0; i < Tile::own_rows; ++i) {
        float own[spec.out_vector];
#pragma unroll
        for (int v = 0; v < spec.out_vector; ++v) own[v] = sums_(i, j + v);
        map.write<spec.out_vector, spec.split>(work, base, work.first_row + first_row() + Tile::row(i), column, own,
                                               channels);
      }
    }
  }

  static __forceinline__ int first_row() { return threadIdx.x / warp_size / spec.warps_n * warp_m; }

 private:
  static __forceinline__ int first_column() { return threadIdx.x / warp_size % spec.warps_n * warp_n; }

  Tile sums_{};
};

extern "C" __global__ void __launch_bounds__(spec.threads(), spec.resident_blocks())
    mma_gemm(ContractionParams const __grid_constant__ given) {
  const ContractionParams& p = specialised<ContractionSizes>(given, baked);
  const Map map{p};
  const Map::Work work = map.work(blockIdx.x, spec.tile_m, spec.tile_n);
  const Place base = map.batch(work.batch);
  const Stream<true> a(map, base.a, work.first_row);
  const Stream<false> b(map, base.b, work.first_column);
  char* shared = isa::shared_memory();
  const auto stage = [shared](int index) { return shared + index * spec.stage_bytes(); };
  const auto fetch = [&](Index k, int index) {
    a.fetch(map, k, work.end_k, stage(index));
    b.fetch(map, k, work.end_k, stage(index));
  };
  isa::await_earlier_grids();

#pragma unroll 1
  for (int index = 0; index < spec.stages - 1; ++index) {
    if (const Index k = work.first_k + index * spec.tile_k; k < work.end_k) fetch(k, index);
    isa::commit_copies();
  }
  WarpTile tile;
  RowScales scales(p, work.first_row + WarpTile::first_row());
  int current = 0;
  int free = spec.stages - 1;
#pragma unroll 1
  for (Index k = work.first_k; k < work.end_k; k += spec.tile_k) {
    isa::await_copies<spec.stages - 2>();
    __syncthreads();
#pragma unroll
    for (int depth = 0; depth < spec.tile_k; depth += mma_k) {
      if constexpr (spec.scaled) scales.load(k + depth, work.end_k);
      tile.multiply(stage(current), depth, [&](auto& words, int down) {
        if constexpr (spec.scaled) scales.apply(words, down);
      });
      // Past the end this writes zeros: without a branch, its arithmetic mixes with the multiplications.
      if (depth == 0) fetch(k + (spec.stages - 1) * spec.tile_k, free);
    }
    isa::commit_copies();
    free = current;
    current = current + 1 == spec.stages ? 0 : current + 1;
  }
  tile.write(map, work);
  isa::await_copies<0>();
}

extern "C" __global__ void sum_splits(ContractionParams const __grid_constant__ p) {
  if constexpr (spec.split) Map{p}.sum_splits<spec.out_vector>();
}

}  // namespace strop::gpu
