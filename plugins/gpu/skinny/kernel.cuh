// GEMM with few rows or few columns, in true f32 on the ordinary cores. All that counts is to read the long operand
// once, with enough loads in flight.
//
//   long operand  --> a patch in each thread's registers --+--> FMA --> shuffles --> shared memory --> epilogue
//   short operand --L1-------------------------------------+
//
// Most of a block's threads stand along the depth, so that even a few thousand lines fill the device.
#include "gpu/shared/contraction.cuh"

namespace strop::gpu {

using Map = Locator<spec.problem>;
using Index = Map::Index;

/// Some lines of A (`is_a`) or of B, over a thread's depth in one step. They are kept as they are loaded.
template <bool is_a, Walk walk, int lines>
class Patch {
  static constexpr DType type = is_a ? spec.problem.a : spec.problem.b;
  static constexpr bool packed = type != f32 && walk.vector > 1;
  static constexpr int across = walk.along_depth ? 1 : walk.vector;
  static constexpr int along = walk.vector / across;
  using Held = Choose<packed, Vector<u32, ceil_div(walk.vector, 2)>, Vector<Storage<type>, walk.vector>>::Type;

 public:
  /// Beyond `end_k` it holds zeros.
  __forceinline__ Patch(const Map& map, const Map::Place& batch, Index first_line, Index k, Index end_k) {
    for_each_vector(map, batch, first_line, k, end_k, [](Held& held, const Held* from) { held = *from; });
  }

  __forceinline__ float operator()(int line, int k) const {
    const Held& held = held_[line / across][k / along];
    const int element = line % across + k % along;
    if constexpr (packed) return unpack<type>(held.at[element / 2], element % 2);
    if constexpr (!packed) return to_float<type>(held.at[element]);
  }

  /// Safe while the previous kernel runs.
  static __forceinline__ void prefetch(const Map& map, const Map::Place& batch, Index first_line, Index k,
                                       Index end_k) {
    Patch().for_each_vector(map, batch, first_line, k, end_k,
                            [](Held& /*held*/, const Held* from) { isa::prefetch_to_l2(from); });
  }

 private:
  Patch() = default;

  template <class Visit>
  __forceinline__ void for_each_vector(const Map& map, const Map::Place& batch, Index first_line, Index k, Index end_k,
                                       Visit visit) {
    const auto* data = static_cast<const Storage<type>*>(is_a ? map.p.a : map.p.b);
#pragma unroll
    for (int i = 0; i < lines / across; ++i) {
      const Map::Place line = map.line<is_a>(first_line + i * across, walk);
#pragma unroll
      for (int j = 0; j < spec.depth / along; ++j) {
        const Map::Place deep = map.depth(k + j * along, end_k);
        const Index at = is_a ? batch.a + line.a + deep.a : batch.b + line.b + deep.b;
        if (deep.valid) visit(held_[i][j], reinterpret_cast<const Held*>(data + at));
      }
    }
  }

  Held held_[lines / across][spec.depth / along] = {};
};

using LongPatch = Patch<spec.long_a, spec.long_walk, spec.lines>;
using ShortPatch = Patch<!spec.long_a, spec.short_walk, 1>;
using Partials = float[spec.few][spec.lines];

/// This thread's place in its block's tile.
struct Seat {
  int warp_k = threadIdx.x / warp_size / spec.warps_n;
  int line = (threadIdx.x / warp_size % spec.warps_n * spec.lanes_n + lane() % spec.lanes_n) * spec.lines;
  int k = (warp_k * warp_size + lane()) / spec.lanes_n * spec.depth;
};

__forceinline__ void accumulate(const Map& map, const Map::Work& work, Partials& sums) {
  const Map::Place batch = map.batch(work.batch);
  const Index line = (spec.long_a ? work.first_row : work.first_column) + Seat().line;
  Index k = work.first_k + Seat().k;
  LongPatch::prefetch(map, batch, line, k, work.end_k);
  isa::await_earlier_grids();

  LongPatch next(map, batch, line, k, work.end_k);
#pragma unroll 1
  for (; k < work.end_k; k += spec.tile_k()) {
    const LongPatch patch = next;
    next = LongPatch(map, batch, line, k + spec.tile_k(), work.end_k);
#pragma unroll
    for (int i = 0; i < spec.few; ++i) {
      const ShortPatch factors(map, batch, i, k, work.end_k);
#pragma unroll
      for (int term = 0; term < spec.depth * spec.lines; ++term) {
        const int j = term % spec.lines;
        sums[i][j] = fmaf(factors(0, term / spec.lines), patch(j, term / spec.lines), sums[i][j]);
      }
    }
  }
}

/// Adds up the lanes of each warp and then the warps, always in the same order.
__forceinline__ void reduce_and_write(const Map& map, const Map::Work& work, Partials& sums) {
  constexpr int outputs = spec.few * spec.tile_lines();
  constexpr int width = spec.out_vector();
  auto* shared = reinterpret_cast<float*>(isa::shared_memory());
  const Seat seat;
#pragma unroll
  for (int i = 0; i < spec.few * spec.lines; ++i) {
    const float sum = reduce_lanes<warp_size, spec.lanes_n>(sums[i / spec.lines][i % spec.lines]);
    if (lane() < spec.lanes_n)
      shared[seat.warp_k * outputs + i / spec.lines * spec.tile_lines() + seat.line + i % spec.lines] = sum;
  }
  __syncthreads();
#pragma unroll 1
  for (u32 turn = threadIdx.x; turn < outputs / width; turn += spec.threads()) {
    constexpr int across = spec.long_a ? spec.tile_lines() : spec.tile_lines() / width;
    const u32 down = spec.long_a ? turn % across : turn / across;
    const u32 along = (spec.long_a ? turn / across : turn % across) * width;
    float totals[width] = {};
    Map::Channel channels[width];
#pragma unroll
    for (int v = 0; v < width; ++v) {
      const u32 i = spec.long_a ? (along + v) * across + down : turn * width + v;
#pragma unroll
      for (int warp = 0; warp < spec.warps_k; ++warp) totals[v] += shared[warp * outputs + i];
      channels[v] = map.channel(work.batch, work.first_column + along + v);
    }
    map.write<width, spec.split>(work, map.batch(work.batch), work.first_row + down, work.first_column + along, totals,
                                 channels);
  }
}

extern "C" __global__ void __launch_bounds__(spec.threads(), spec.resident_blocks())
    skinny(ContractionParams const __grid_constant__ p) {
  const Map map{p};
  // Only a wide problem can have more work than a grid has blocks.
  for (Index index = blockIdx.x; index < map.work_count(); index += gridDim.x) {
    const Map::Work work = map.work(index, spec.tile_m(), spec.tile_n());
    Partials sums = {};
    accumulate(map, work, sums);
    reduce_and_write(map, work, sums);
    if constexpr (!spec.problem.wide) return;
    __syncthreads();
  }
}

extern "C" __global__ void sum_splits(ContractionParams const __grid_constant__ p) {
  if constexpr (spec.split) Map{p}.sum_splits<spec.out_vector()>();
}

}  // namespace strop::gpu
