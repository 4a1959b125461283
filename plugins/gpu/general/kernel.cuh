// The general family: any convolution or GEMM, with any strides and types, in true f32 on the ordinary cores.
//
//   global --gather--> registers --> shared memory, depth-major f32, two stages --> a register tile for each thread
//
// The next step's gather is in flight while this step is multiplied. A split depth goes through the workspace.
#include "gpu/shared/contraction.cuh"

namespace strop::gpu {

using Map = Locator<spec.problem>;
using Index = Map::Index;
using Place = Map::Place;

/// One thread's part in moving a tile of A (`is_a`) or of B.
template <bool is_a, Walk walk = is_a ? spec.a : spec.b>
class Gather {
  static constexpr DType type = is_a ? spec.problem.a : spec.problem.b;
  static constexpr int lines = is_a ? spec.tile_m : spec.tile_n;
  using Share = TileShare<walk, lines, spec.tile_k, spec.threads()>;
  using Fetched = Vector<Storage<type>, walk.vector>;

 public:
  __forceinline__ Gather(const Map& map, Index base, Index first_line)
      : data_(static_cast<const Storage<type>*>(is_a ? map.p.a : map.p.b) + base) {
#pragma unroll
    for (int i = 0; i < Share::distinct_lines; ++i) places_[i] = map.line<is_a>(first_line + Share::line(i), walk);
  }

  __forceinline__ void fetch(const Map& map, Index first_k, Index end_k) {
#pragma unroll
    for (int i = 0; i < Share::loads; ++i) {
      const Place& at = places_[i % Share::distinct_lines];
      const Place deep = map.depth(first_k + Share::depth(i), end_k);
      fetched_[i] = {};
      if (deep.valid && (!is_a || map.inside(at, deep))) {
        fetched_[i] = *reinterpret_cast<const Fetched*>(data_ + (is_a ? at.a + deep.a : at.b + deep.b));
      }
    }
  }

  __forceinline__ void stage(float* tile) const {
    constexpr int pitch = GeneralSpec::pitch(lines);
#pragma unroll
    for (int i = 0; i < Share::loads; ++i) {
      float values[walk.vector];
#pragma unroll
      for (int j = 0; j < walk.vector; ++j) {
        values[j] = to_float<type>(fetched_[i].at[j]);
        if constexpr (walk.along_depth) tile[(Share::depth(i) + j) * pitch + Share::line(i)] = values[j];
      }
      if constexpr (!walk.along_depth) store<f32>(tile, Share::depth(i) * pitch + Share::line(i), values);
    }
  }

 private:
  const Storage<type>* data_;
  Place places_[Share::distinct_lines];
  Fetched fetched_[Share::loads];
};

/// A thread's sums are groups of 4 x 4, spread over the tile. A warp is 4 x 8 threads where the tile allows, so that
/// each of its reads of shared memory is one broadcast without conflicts.
class ThreadTile {
  static constexpr int threads_m = spec.tile_m / spec.thread_m;
  static constexpr int threads_n = spec.tile_n / spec.thread_n;
  static constexpr int lanes_n = smaller(8, threads_n);
  static constexpr int warps_n = threads_n / lanes_n;

 public:
  static __forceinline__ int row(int i) {
    const int thread = threadIdx.x / warp_size / warps_n * (warp_size / lanes_n) + threadIdx.x % warp_size / lanes_n;
    return (i / 4 * threads_m + thread) * 4 + i % 4;
  }

  static __forceinline__ int column(int j) {
    const int thread = threadIdx.x / warp_size % warps_n * lanes_n + threadIdx.x % lanes_n;
    return (j / 4 * threads_n + thread) * 4 + j % 4;
  }

  struct Operands {
    float a[spec.thread_m / 4][4];
    float b[spec.thread_n / 4][4];

    __forceinline__ void read(const float* stage, int k) {
      const float* a_line = stage + k * GeneralSpec::pitch(spec.tile_m);
      const float* b_line = stage + spec.tile_k * GeneralSpec::pitch(spec.tile_m) + k * GeneralSpec::pitch(spec.tile_n);
#pragma unroll
      for (int i = 0; i < spec.thread_m / 4; ++i) load<f32>(a[i], a_line, row(4 * i));
#pragma unroll
      for (int j = 0; j < spec.thread_n / 4; ++j) load<f32>(b[j], b_line, column(4 * j));
    }
  };

  // Rows run back and forth, so that each FMA shares an operand with the one before.
  __forceinline__ void add_product(const Operands& operands) {
#pragma unroll
    for (int i = 0; i < spec.thread_m; ++i) {
#pragma unroll
      for (int step = 0; step < spec.thread_n; ++step) {
        const int j = i % 2 == 0 ? step : spec.thread_n - 1 - step;
        sums[i][j] = fmaf(operands.a[i / 4][i % 4], operands.b[j / 4][j % 4], sums[i][j]);
      }
    }
  }

  float sums[spec.thread_m][spec.thread_n] = {};
};

__forceinline__ void accumulate(const Map& map, const Map::Work& work, ThreadTile& tile) {
  const Place base = map.batch(work.batch);
  Gather<true> a(map, base.a, work.first_row);
  Gather<false> b(map, base.b, work.first_column);
  auto* shared = reinterpret_cast<float*>(isa::shared_memory());
  int current = 0;
  ThreadTile::Operands operands[2];

  const auto fetch = [&](Index k) {
    a.fetch(map, k, work.end_k);
    b.fetch(map, k, work.end_k);
  };
  const auto publish = [&] {
    current = spec.stage_floats() - current;
    a.stage(shared + current);
    b.stage(shared + current + spec.tile_k * GeneralSpec::pitch(spec.tile_m));
    __syncthreads();
  };

  fetch(work.first_k);
  publish();
  operands[0].read(shared + current, 0);
#pragma unroll 1
  for (Index k = work.first_k; k < work.end_k; k += spec.tile_k) {
    fetch(k + spec.tile_k);
#pragma unroll
    for (int i = 0; i < spec.tile_k; ++i) {
      if (i == spec.tile_k - 1) publish();
      operands[(i + 1) % 2].read(shared + current, (i + 1) % spec.tile_k);
      tile.add_product(operands[i % 2]);
    }
  }
}

extern "C" __global__ void __launch_bounds__(spec.threads(), spec.resident_blocks())
    general(ContractionParams const __grid_constant__ given) {
  const ContractionParams& p = specialised<ContractionSizes>(given, baked);
  const Map map{p};
  isa::await_earlier_grids();
  // Only a wide problem can have more work than a grid has blocks.
  for (Index index = blockIdx.x; index < map.work_count(); index += gridDim.x) {
    const Map::Work work = map.work(index, spec.tile_m, spec.tile_n);
    ThreadTile tile;
    accumulate(map, work, tile);

    const Place base = map.batch(work.batch);
#pragma unroll
    for (int j = 0; j < spec.thread_n; j += spec.out_vector) {
      const Index column = work.first_column + ThreadTile::column(j);
      Map::Channel channels[spec.out_vector];
#pragma unroll
      for (int v = 0; v < spec.out_vector; ++v) channels[v] = map.channel(work.batch, column + v);
#pragma unroll
      for (int i = 0; i < spec.thread_m; ++i) {
        map.write<spec.out_vector, spec.split>(work, base, work.first_row + ThreadTile::row(i), column,
                                               &tile.sums[i][j], channels);
      }
    }
    if constexpr (!spec.problem.wide) return;
    __syncthreads();
  }
}

extern "C" __global__ void sum_splits(ContractionParams const __grid_constant__ p) {
  if constexpr (spec.split) Map{p}.sum_splits<spec.out_vector>();
}

}  // namespace strop::gpu
