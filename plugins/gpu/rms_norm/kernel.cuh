// A team of threads takes a row, which it reads once if its registers can hold it.
//
//   global --> registers --squares--> shuffles --> shared memory, if the team has several warps --> scale --> global
//
// What the registers cannot hold is read a second time.
#include "gpu/device/tile.cuh"

namespace strop::gpu {

using Values = float[spec.vector];

inline constexpr int pass = spec.row_threads * spec.vector;

struct Starts {
  i64 x = 0, y = 0, inverse_deviation = 0;

  __forceinline__ Starts(const RmsNormParams& p, i64 row) {
    const auto advance = [&](int dim, i64 count) {
      x += count * p.x.strides[dim];
      y += count * p.y.strides[dim];
      inverse_deviation += count * p.inverse_deviation.strides[dim];
    };
#pragma unroll 1
    for (int dim = 0; dim < p.rank - 1; row /= p.sizes[dim++]) advance(dim, row % p.sizes[dim]);
    advance(p.rank - 1, row);
  }
};

__forceinline__ i64 along(i64 column, i64 stride) { return spec.vector > 1 ? column : column * stride; }

__forceinline__ float sum_of_squares(const Values& values) {
  float sum = 0;
#pragma unroll
  for (const float value : values) sum = fmaf(value, value, sum);
  return sum;
}

/// The whole block calls it.
__forceinline__ float team_total(float own, float* shared) {
  own = reduce_lanes<smaller(spec.row_threads, warp_size)>(own);
  if constexpr (spec.row_threads > warp_size) {
    constexpr int warps = spec.row_threads / warp_size;
    if (lane() == 0) shared[threadIdx.x / warp_size] = own;
    __syncthreads();
    own = reduce_lanes<warps>(shared[threadIdx.x / spec.row_threads * warps + lane() % warps]);
  }
  return own;
}

extern "C" __global__ void __launch_bounds__(spec.threads()) rms_norm(RmsNormParams const __grid_constant__ p) {
  auto* shared = reinterpret_cast<float*>(isa::shared_memory());
  const int first = threadIdx.x % spec.row_threads * spec.vector;
  isa::await_earlier_grids();
  for (i64 base = i64{blockIdx.x} * spec.rows(); base < p.rows; base += i64{gridDim.x} * spec.rows()) {
    const i64 row = base + threadIdx.x / spec.row_threads;
    const i64 columns = row < p.rows ? p.columns : 0;
    const Starts start(p, row);
    const auto fetch = [&](Values& values, i64 column) {
      load<spec.x>(values, p.x.data, start.x + along(column, p.x.column_stride));
    };

    Values held[spec.held] = {};
    Values weights[spec.held] = {};
    const auto fetch_weight = [&](Values& values, i64 column) {
      if constexpr (spec.has_weight) load<spec.weight>(values, p.weight, along(column, p.weight_stride));
    };
#pragma unroll
    for (int i = 0; i < spec.held; ++i) {
      if (first + i * pass < columns) fetch(held[i], first + i * pass), fetch_weight(weights[i], first + i * pass);
    }
    float squares = 0;
#pragma unroll
    for (const Values& values : held) squares += sum_of_squares(values);
    if constexpr (spec.streams) {
      double rest = 0;  // Terms of one sign, of which there may be millions.
#pragma unroll 4
      for (i64 column = first + spec.held * pass; column < columns; column += pass) {
        Values values;
        fetch(values, column);
        rest += sum_of_squares(values);
      }
      squares += static_cast<float>(rest);
    }
    const float inverse = isa::fast_quotient(1, isa::fast_root(fmaf(team_total(squares, shared), p.share, p.eps)));

    const auto finish = [&](Values& values, const Values& weight, i64 column) {
#pragma unroll
      for (int i = 0; i < spec.vector; ++i)
        values[i] = spec.has_weight ? values[i] * inverse * weight[i] : values[i] * inverse;
      store<spec.y>(p.y.data, start.y + along(column, p.y.column_stride), values);
    };
#pragma unroll
    for (int i = 0; i < spec.held; ++i) {
      if (first + i * pass < columns) finish(held[i], weights[i], first + i * pass);
    }
#pragma unroll 2
    for (i64 column = first + spec.held * pass; spec.streams && column < columns; column += pass) {
      Values values, weight;
      fetch(values, column), fetch_weight(weight, column);
      finish(values, weight, column);
    }
    if (first == 0 && row < p.rows && p.inverse_deviation.data != nullptr)
      store(p.inverse_type, p.inverse_deviation.data, start.inverse_deviation, inverse);
    if constexpr (spec.row_threads > warp_size) __syncthreads();
  }
}

}  // namespace strop::gpu
