// Any scaled or grouped GEMM, on the ordinary cores.
//
//   global --element by element--> (value - zero) * scale --> shared memory --> FMA --> shared memory --> epilogue
//
// Integers stay integers where no scale changes along the depth.
#include "gpu/shared/scaled.cuh"

namespace strop::gpu {

using Value = Choose<form.integers, int, float>::Type;
using Total = Choose<form.integers, Choose<spec.wide, i64, u32>::Type, float>::Type;

/// A thread's share of one factor's tile. It is loaded a step before it is staged.
template <FactorForm of, int first, int lines, bool by_depth>
class Share {
  static constexpr int count = lines * spec.tile_k / spec.threads();

 public:
  static constexpr int pitch = lines + 1;

  template <class LineOf>
  __forceinline__ Share(Lines<of, first> all, LineOf line_of) : all_(all) {
#pragma unroll
    for (int i = 0; i < count; ++i) lines_[i] = line_of(line(i)), blocks_[i] = all.block_of(lines_[i]);
  }

  __forceinline__ void fetch(i64 step) {
    const ScaledParams::Matrix& matrix = all_.p.matrices[first];
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const i64 k = step + depth(i);
      values_[i] = 0;
      if (lines_[i] < 0 || k >= all_.p.k) continue;
      const i64 block = of.deep ? k / all_.block().depth : 0;
      const float stored =
          load<of.type>(matrix.data, all_.start(lines_[i]) + (of.packed ? k / 2 : k) * matrix.depth_stride);
      const float code = of.packed ? static_cast<float>(static_cast<int>(stored) >> k % 2 * 4 & 15) : stored;
      const float value = code - static_cast<float>(all_.zero(blocks_[i], block));
      values_[i] = static_cast<Value>(of.deep ? value * all_.scale(blocks_[i], block) : value);
    }
  }

  __forceinline__ void stage(Value* tile) const {
#pragma unroll
    for (int i = 0; i < count; ++i) tile[depth(i) * pitch + line(i)] = values_[i];
  }

 private:
  static __forceinline__ int line(int i) {
    return by_depth ? (i * spec.threads() + threadIdx.x) / spec.tile_k : threadIdx.x % lines;
  }
  static __forceinline__ int depth(int i) {
    return by_depth ? threadIdx.x % spec.tile_k : (i * spec.threads() + threadIdx.x) / lines;
  }

  Lines<of, first> all_;
  i64 lines_[count], blocks_[count];
  Value values_[count];
};

__forceinline__ void compute(const ScaledTile& tile, char* shared) {
  Share<form.a, scaled_a, spec.tile_m(), spec.a_by_depth> a(tile.a(), [&](int i) { return tile.line_of_a(i); });
  Share<form.b, scaled_b, spec.tile_n(), spec.b_by_depth> b(tile.b(), [&](int j) { return tile.line_of_b(j); });
  Value* const a_tile = reinterpret_cast<Value*>(shared);
  Value* const b_tile = a_tile + spec.tile_k * a.pitch;
  const int down = threadIdx.x / spec.side, along = threadIdx.x % spec.side;
  const i64 depth = tile.blank ? 0 : tile.p.k;
  Total totals[spec.rows][spec.columns] = {};
  if (depth > 0) a.fetch(0), b.fetch(0);
#pragma unroll 1
  for (i64 step = 0; step < depth; step += spec.tile_k) {
    a.stage(a_tile), b.stage(b_tile);
    __syncthreads();
    a.fetch(step + spec.tile_k), b.fetch(step + spec.tile_k);
    Value sums[spec.rows][spec.columns] = {};
#pragma unroll 8
    for (int k = 0; k < spec.tile_k; ++k) {
#pragma unroll
      for (int i = 0; i < spec.rows; ++i) {
#pragma unroll
        for (int j = 0; j < spec.columns; ++j)
          sums[i][j] += a_tile[k * a.pitch + i * spec.side + down] * b_tile[k * b.pitch + j * spec.side + along];
      }
    }
#pragma unroll
    for (int i = 0; i < spec.rows * spec.columns; ++i)
      totals[i / spec.columns][i % spec.columns] += sums[i / spec.columns][i % spec.columns];
    __syncthreads();
  }

  using Result = Choose<spec.wide, i64, Value>::Type;
  auto* const results = reinterpret_cast<Result(*)[spec.tile_n()]>(shared);
#pragma unroll
  for (int i = 0; i < spec.rows * spec.columns; ++i)
    results[i / spec.columns * spec.side + down][i % spec.columns * spec.side + along] =
        static_cast<Result>(totals[i / spec.columns][i % spec.columns]);
  __syncthreads();
  tile.write([&](int i, int j) { return results[i][j]; });
}

extern "C" __global__ void __launch_bounds__(spec.threads(), 1) general_scaled(ScaledParams const __grid_constant__ p) {
  for_each_tile(p, [](const ScaledTile& tile, char* shared) { compute(tile, shared); });
}

}  // namespace strop::gpu
