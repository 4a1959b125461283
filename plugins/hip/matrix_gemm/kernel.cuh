// GEMM and convolution on AMD's matrix cores.
//
//   global --gathered--> registers --> shared memory, two stages --> MFMA or WMMA --> epilogue --> global
//
// The next step's loads are in flight while this step is multiplied. Every wave does both, since a SIMD divides its
// registers evenly and a wave that only loaded would waste its share. A split depth goes through the workspace.
#include "gpu/shared/contraction.cuh"
#include "hip/matrix/factor.cuh"
#include "hip/matrix/stager.cuh"

namespace strop::gpu {

using Map = Locator<spec.problem>;
using Index = Map::Index;
using Place = Map::Place;

inline constexpr int wave_m = spec.tile_m / spec.waves_m, wave_n = spec.tile_n / spec.waves_n;
inline constexpr int row_bytes = 2 * spec.tile_k;

using Tile = Sums<wave_m, wave_n>;

/// One thread's part in staging A (`is_a`) or B.
template <bool is_a, StagingPlan plan = is_a ? spec.a_plan() : spec.b_plan()>
class Gather : public Stager<plan> {
 public:
  __forceinline__ Gather(const Map& map, Index base, Index first_line) : base_(base) {
#pragma unroll
    for (int turn = 0; turn < plan.turns(); ++turn)
      places_[turn] = map.line<is_a>(first_line + this->line(turn), plan.walk);
  }

  __forceinline__ void gather(const Map& map, Index first_k, Index end_k) {
    const auto* const origin = static_cast<const u16*>(is_a ? map.p.a : map.p.b);
    this->fetch(origin, [&](int turn, int depth) {
      const Place& at = places_[turn];
      const Place deep = map.depth(first_k + depth, end_k);
      const bool valid = deep.valid && (!is_a || map.inside(at, deep));
      return valid ? origin + base_ + (is_a ? at.a + deep.a : at.b + deep.b) : nullptr;
    });
  }

 private:
  Index base_;
  Place places_[plan.turns()];
};

/// Blocks go to the chiplets in turn, and each has its own L2. This gives each a run of neighbouring tiles.
__forceinline__ u32 own_work() {
  const u32 each = gridDim.x / spec.chiplets;
  return blockIdx.x < each * spec.chiplets ? blockIdx.x % spec.chiplets * each + blockIdx.x / spec.chiplets
                                           : blockIdx.x;
}

__forceinline__ int first_row() { return isa::wave() / spec.waves_n * wave_m; }
__forceinline__ int first_column() { return isa::wave() % spec.waves_n * wave_n; }

__forceinline__ void multiply(Tile& sums, const char* stage) {
  const char* const rows = stage + first_row() * row_bytes;
  const char* const columns = stage + spec.a_plan().bytes() + first_column() * row_bytes;
#pragma unroll
  for (int depth = 0; depth < spec.tile_k; depth += Factor::depth) {
    const auto a_of = [&](int i) {
      return Factor::read<Side::a, row_bytes>(rows + i * Fragment::rows * row_bytes, depth);
    };
    multiply_add<spec.problem.a, row_bytes>(sums, a_of, columns, depth);
  }
}

__forceinline__ void write(const Map& map, const Map::Work& work, const Tile& sums) {
  const Place base = map.batch(work.batch);
#pragma unroll
  for (int j = 0; j < Tile::own_columns; j += spec.out_vector) {
    const Index column = work.first_column + first_column() + Tile::column(j);
    Map::Channel channels[spec.out_vector];
#pragma unroll
    for (int v = 0; v < spec.out_vector; ++v) channels[v] = map.channel(work.batch, column + v);
#pragma unroll
    for (int i = 0; i < Tile::own_rows; ++i) {
      float own[spec.out_vector];
#pragma unroll
      for (int v = 0; v < spec.out_vector; ++v) own[v] = sums(i, j + v);
      map.write<spec.out_vector, spec.split>(work, base, work.first_row + first_row() + Tile::row(i), column, own,
                                             channels);
    }
  }
}

extern "C" __global__ void __launch_bounds__(spec.threads())
    matrix_gemm(ContractionParams const __grid_constant__ given) {
  const ContractionParams& p = specialised<ContractionSizes>(given, baked);
  const Map map{p};
  const Map::Work work = map.work(own_work(), spec.tile_m, spec.tile_n);
  const Place base = map.batch(work.batch);
  Gather<true> a(map, base.a, work.first_row);
  Gather<false> b(map, base.b, work.first_column);
  const auto gather = [&](Index k) { a.gather(map, k, work.end_k), b.gather(map, k, work.end_k); };

  Tile sums{};
  gather(work.first_k);
  int current = 0;
#pragma unroll 1
  for (Index k = work.first_k; k < work.end_k; k += spec.tile_k, current = spec.stage_bytes() - current) {
    char* const stage = isa::shared_memory() + current;
    a.store(stage), b.store(stage + spec.a_plan().bytes());
    __syncthreads();
    gather(k + spec.tile_k);
    multiply(sums, stage);
  }
  write(map, work, sums);
}

extern "C" __global__ void sum_splits(ContractionParams const __grid_constant__ p) {
  if constexpr (spec.split) Map{p}.sum_splits<spec.out_vector>();
}

}  // namespace strop::gpu
