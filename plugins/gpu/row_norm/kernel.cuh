// A team of threads takes a set, or a part of one, a chunk of a row at a time.
//
//   global --> registers --statistics--> shuffles --> shared memory, if the team has several warps --> program -->
//   global
//
// A set of one chunk stays in registers, and a larger one is read twice. If it is split, the first reading is a launch
// of its own, which leaves each part's statistics in the workspace.
#include "gpu/device/quantise.cuh"
#include "gpu/shared/norm.cuh"

namespace strop::gpu {

inline constexpr int pass = spec.team * formula.vector;

/// A team's way through its chunks.
struct Walk {
  i64 set;
  int part = 0;
  i64 row, column = 0, left;

  __forceinline__ Walk(const RowNormParams& p, i64 item) : set(item) {
    if constexpr (spec.split) {
      const Division place = p.parts.divide(static_cast<int>(item));
      set = place.quotient, part = place.remainder;
    }
    row = spec.resident ? set : set * p.rows_in_set;
    left = spec.resident ? 1 : smaller(p.chunks_in_part, p.rows_in_set * p.chunks_in_row - part * p.chunks_in_part);
    if (set >= p.sets) left = 0;
    if constexpr (spec.split) {
      row += part * p.chunks_in_part / p.chunks_in_row;
      column = part * p.chunks_in_part % p.chunks_in_row * spec.chunk();
    }
  }

  __forceinline__ void advance(const RowNormParams& p) {
    --left;
    column += spec.chunk();
    if (column >= p.columns) column = 0, ++row;
  }
};

/// A thread's vectors of one chunk.
struct Chunk {
  Offsets<norm_tensors> start;
  i64 first;
  int vectors = 0;
  Inputs inputs[spec.held];
  Tail tails[spec.held];

  template <class Visit>
  __forceinline__ void for_each_vector(const RowNormParams& p, Visit visit) {
#pragma unroll
    for (int at = 0; at < spec.held; ++at) {
      if (at >= vectors) continue;
      visit(at, [&](int tensor) {
        const i64 stride = (formula.repeating >> tensor & 1) != 0 ? 0
                           : formula.vector > 1                   ? 1
                                                                  : p.column_strides[tensor];
        return start.of[tensor] + (first + at * pass) * stride;
      });
    }
  }

  template <bool with_tails>
  __forceinline__ void fetch(const RowNormParams& p, const Walk& walk) {
    start = {p.rows, walk.row, spec.flat};
    first = walk.column + threadIdx.x % spec.team * formula.vector;
    const int columns = static_cast<int>(smaller<i64>(p.columns - first, spec.chunk()));
    vectors = walk.left <= 0 ? 0 : spec.whole ? spec.held : ceil_div(columns, pass);
    for_each_vector(p, [&](int at, auto index_of) { inputs[at].fetch(p.data.tensors, index_of); });
    if constexpr (with_tails)
      for_each_vector(p, [&](int at, auto index_of) { tails[at].fetch(p.data.tensors, index_of); });
  }

  __forceinline__ Partial statistic(const RowNormParams& p) const {
    if (vectors <= 0) return Running<false>();
    const auto value = [&](int i) { return inputs[i / formula.vector](i % formula.vector, 0, p.data.scalars); };
    return statistic_of<spec.held * formula.vector>(value, (spec.whole ? spec.held : vectors) * formula.vector);
  }
};

__forceinline__ Partial streamed_statistic(const RowNormParams& p, Walk walk) {
  Running<spec.long_run> own;
  for (; walk.left > 0; walk.advance(p)) {
    Chunk chunk;
    chunk.fetch<false>(p, walk);
    own.merge(chunk.statistic(p));
  }
  return own;
}

/// For a row that is resident. The whole block calls it.
template <DType type>
__forceinline__ void write_quantised(const RowNormParams& p, Chunk& chunk, Normaliser normaliser, float* shared) {
  constexpr int lanes = spec.scale_lanes != 0 ? spec.scale_lanes : spec.team;
  float results[spec.held][formula.vector] = {}, sizes[spec.held] = {};
  chunk.for_each_vector(p, [&](int at, auto index_of) {
    if constexpr (!spec.early) chunk.tails[at].fetch(p.data.tensors, index_of);
    compute_vector(
        results[at], p.data, chunk.inputs[at], chunk.tails[at], [&](int) { return normaliser; }, index_of);
  });
  const auto block = [](int at) { return spec.scale_lanes != 0 ? at : 0; };
#pragma unroll
  for (int i = 0; i < spec.held * formula.vector; ++i)
    sizes[block(i / formula.vector)] =
        LargerSize()(sizes[block(i / formula.vector)], results[i / formula.vector][i % formula.vector]);
#pragma unroll
  for (int at = 0; at <= block(spec.held - 1); ++at) sizes[at] = largest_in_team<lanes>(sizes[at], shared);
  chunk.for_each_vector(p, [&](int at, auto index_of) {
    const float scale = plugin::scale_for(type, sizes[block(at)]), inverse = 1 / scale;
    const i64 along = (at * spec.team + threadIdx.x % spec.team) / lanes * p.column_strides[norm_y_scale];
    if (threadIdx.x % lanes == 0 && at == block(at))
      store<f32>(p.data.tensors[norm_y_scale], chunk.start.of[norm_y_scale] + along, scale);
#pragma unroll
    for (float& each : results[at]) each *= inverse;
    store<type>(p.data.tensors[norm_y], index_of(norm_y), results[at]);
  });
}

template <class Visit>
__forceinline__ void for_each_item(const RowNormParams& p, Visit visit) {
  auto* shared = reinterpret_cast<Partial*>(isa::shared_memory());
  const i64 items = spec.split ? p.sets * p.parts.value : p.sets;
  isa::await_earlier_grids();
  for (i64 base = i64{blockIdx.x} * spec.teams(); base < items; base += i64{gridDim.x} * spec.teams())
    visit(Walk(p, base + threadIdx.x / spec.team), shared);
}

extern "C" __global__ void __launch_bounds__(spec.threads())
    gather_statistics(RowNormParams const __grid_constant__ p) {
  if constexpr (spec.split) {
    for_each_item(p, [&](const Walk& walk, Partial* shared) {
      const Partial part = across_team<spec.team>(streamed_statistic(p, walk), shared);
      if (threadIdx.x % spec.team == 0 && walk.set < p.sets)
        static_cast<Partial*>(p.data.partials)[walk.set * p.parts.value + walk.part] = part;
    });
  }
}

extern "C" __global__ void __launch_bounds__(spec.threads()) normalise(RowNormParams const __grid_constant__ p) {
  for_each_item(p, [&](Walk walk, Partial* shared) {
    Partial own;
    if constexpr (!spec.resident && !spec.split) own = streamed_statistic(p, walk);
    Chunk chunk;
    chunk.fetch<spec.early>(p, walk);
    if constexpr (spec.resident) own = chunk.statistic(p);
    if constexpr (spec.split) own = merged_parts<spec.team>(p.data, smaller(walk.set, p.sets - 1), p.parts.value);
    const auto normaliser = Normaliser::of(across_team<spec.team>(own, shared), p.share, p.data.scalars[1]);

    if (void* to = p.data.tensors[norm_inverse_deviation]; formula.kind == NormKind::rms && to != nullptr &&
                                                           threadIdx.x % spec.team == 0 && walk.set < p.sets &&
                                                           walk.part == 0)
      store(p.inverse_deviation_type, to, chunk.start.of[norm_inverse_deviation], normaliser.factor);
    if constexpr (is_byte_type(formula.y))
      return write_quantised<formula.y>(p, chunk, normaliser, reinterpret_cast<float*>(shared));
    for (;;) {
      chunk.for_each_vector(p, [&](int at, auto index_of) {
        if constexpr (!spec.early) chunk.tails[at].fetch(p.data.tensors, index_of);
        finish(
            p.data, chunk.inputs[at], chunk.tails[at], [&](int) { return normaliser; }, index_of);
      });
      if (spec.resident || walk.left <= 1) break;
      walk.advance(p);
      chunk.fetch<spec.early>(p, walk);
    }
  });
}

}  // namespace strop::gpu
