// The end of every kernel of attention. A row's sums are divided by its total and stored, or they become a part, which
// `join` adds to the other splits' in order.
//
// A product of tiles multiplies the values of unseen keys by zero, so one that is not finite would spread. And the
// FMA of the softmax needs a positive scale, and a top that f32 holds to well within 1. A row that shows either
// trouble is computed again, a key at a time.
#pragma once

#include "gpu/shared/attention_softmax.cuh"

namespace strop::gpu {

__forceinline__ bool is_doubtful(const AttentionParams& p, float top, float any_sum) {
  return !(fabsf(any_sum) <= -lowest_score) ||
         (!biased && (p.scale <= 0 || (top != lowest_score && fabsf(top) > 0x1p20F)));
}

__forceinline__ float inverse_of(float total) { return total == 0 ? 0 : isa::fast_reciprocal(total); }

/// `top` is a plain score.
__forceinline__ void store_logarithm(const Pack& pack, int row, float top, float total) {
  if constexpr (form.has_logarithms) {
    if (pack.slice == 0) store<f32>(pack.p.log_sum_exp.data, pack.row_in(pack.p.log_sum_exp, row), top + logf(total));
  }
}

__forceinline__ float plain_score(float top) { return biased ? top : top * (1 / log2_e); }

__forceinline__ float exact_score(const Pack& pack, int row, int key) {
  const AttentionParams& p = pack.p;
  const float bias = pack.bias(row, key);
  const auto* const line = pack.key_in(p.k, key);
  const i64 query = pack.row_in(p.q, row);
  float product = 0;
#pragma unroll 1
  for (int d = 0; d < form.depth; ++d)
    product += load<form.input>(p.q.data, query + d * p.q.column) * (line ? load<form.input>(line, d * p.k.column) : 0);
  return bias == unseen ? unseen : product * p.scale + bias;
}

/// The whole warp calls it. Its lanes each score a key, and then each sum some columns.
__forceinline__ void attend_plainly(const Pack& pack, int row) {
  const AttentionParams& p = pack.p;
  constexpr int own_columns = ceil_div(form.slice(), warp_size);
  const KeyRange seen = pack.keys_of(row);
  float top = lowest_score, total = 0, sums[own_columns] = {};
#pragma unroll 1
  for (int first = seen.begin; first < seen.end && isa::count_lanes(total != total) == 0; first += warp_size) {
    const float score = first + lane() < seen.end ? exact_score(pack, row, first + lane()) : unseen;
    const float next = fmaxf(top, reduce_lanes(score, Larger()));
    const float factor = isa::fast_exp2((top - next) * log2_e);
    const float weight = isa::fast_exp2((score - next) * log2_e);
    top = next, total = total * factor + reduce_lanes(weight);
#pragma unroll
    for (float& sum : sums) sum *= factor;
#pragma unroll 1
    for (int other = 0; other < warp_size; ++other) {
      const float its_weight = isa::shuffle(weight, other);
      const auto* const line = isa::shuffle(score, other) != unseen ? pack.key_in(p.v, first + other) : nullptr;
#pragma unroll
      for (int i = 0; i < own_columns; ++i) {
        if (const int column = i * warp_size + lane(); line != nullptr && pack.has_column(column))
          sums[i] += its_weight * load<form.input>(line, (pack.first_column() + column) * p.v.column);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < own_columns; ++i) {
    if (const int column = i * warp_size + lane(); pack.has_column(column))
      store<form.out>(p.y.data, pack.row_in(p.y, row) + (pack.first_column() + column) * p.y.column,
                      sums[i] * inverse_of(total));
  }
  if (lane() == 0) store_logarithm(pack, row, top, total);
}

/// Stores neighbours from a column of the slice on, which is a multiple of their count.
template <int count>
__forceinline__ void store_columns(const Pack& pack, i64 row_in_y, int column, const float (&values)[count]) {
  const Strided& y = pack.p.y;
  if constexpr (form.store_width >= count) {
    if (pack.has_column(column)) store<form.out>(y.data, row_in_y + pack.first_column() + column, values);
  } else {
#pragma unroll
    for (int j = 0; j < count; ++j) {
      if (pack.has_column(column + j))
        store<form.out>(y.data, row_in_y + (pack.first_column() + column + j) * y.column, values[j]);
    }
  }
}

/// `part_of(row)` tells where.
template <int rows, class PartOf>
__forceinline__ void store_parts(const Pack& pack, const OnlineSoftmax<rows>& softmax,
                                 const Sums<rows, form.slice()>& sums, PartOf part_of) {
#pragma unroll
  for (int i = 0; i < sums.own_rows; ++i) {
    if (!pack.has_row(softmax.row(i))) continue;
    float* const part = part_of(softmax.row(i));
#pragma unroll
    for (int j = 0; j < sums.own_columns; j += 2) store<f32>(part, sums.column(j), {sums(i, j), sums(i, j + 1)});
    if (Fragment::lane_in_row() == 0) store<f32>(part, form.slice(), {softmax.top[i], softmax.total[i]});
  }
}

template <int rows>
__forceinline__ void store_rows(const Pack& pack, const OnlineSoftmax<rows>& softmax,
                                const Sums<rows, form.slice()>& sums) {
#pragma unroll
  for (int i = 0; i < sums.own_rows; ++i) {
    const bool kept = pack.has_row(softmax.row(i));
    const i64 in_y = pack.row_in(pack.p.y, softmax.row(i));
    const float inverse = inverse_of(softmax.total[i]);
    if constexpr (form.out != f32 && form.store_width == 4) {
      // A row's lanes fill a whole sector of memory with each store.
      u16* const line = static_cast<u16*>(pack.p.y.data) + in_y + pack.first_column() + Quartet::column();
      const auto word = [&](int j) { return isa::pack<form.out>(sums(i, j) * inverse, sums(i, j + 1) * inverse); };
#pragma unroll
      for (int j = 0; j < sums.own_columns; j += 4) {
        const Quartet four(word(j), word(j + 2));
        if (kept && pack.has_column(sums.column_step(j) + Quartet::column()))
          *reinterpret_cast<Vector<u32, 2>*>(line + sums.column_step(j)) = {four.low, four.high};
      }
    } else if (kept) {
#pragma unroll
      for (int j = 0; j < sums.own_columns; j += 2)
        store_columns(pack, in_y, sums.column(j), {sums(i, j) * inverse, sums(i, j + 1) * inverse});
    }
  }
}

/// The whole warp calls it, once its rows have met all the keys of its tile. In the usual case `store_y` follows.
template <int rows, class StoreY>
__forceinline__ void finish(const AttentionTile& tile, OnlineSoftmax<rows>& softmax,
                            const Sums<rows, form.slice()>& sums, StoreY store_y) {
  if (!tile.has_row(softmax.first_row())) return;
  softmax.close();
  if (tile.p.splits > 1) return store_parts(tile, softmax, sums, [&](int row) { return tile.part(row, tile.split); });

  bool doubtful = false;
#pragma unroll
  for (int i = 0; i < sums.own_rows; ++i) {
    float probe = softmax.total[i];
#pragma unroll
    for (int j = 0; j < sums.across; ++j)
      probe += sums.fragments[i / Fragment::own_rows][j].probe(i % Fragment::own_rows);
    doubtful |= is_doubtful(tile.p, softmax.top[i], probe);
  }
  if (!Fragment::any(doubtful)) {
#pragma unroll
    for (int i = 0; i < sums.own_rows; ++i) {
      if (tile.has_row(softmax.row(i)) && Fragment::lane_in_row() == 0)
        store_logarithm(tile, softmax.row(i), plain_score(softmax.top[i]), softmax.total[i]);
    }
    return store_y();
  }
  constexpr int warps = Fragment::lanes / warp_size;
#pragma unroll 1
  for (int row = softmax.first_row() + threadIdx.x / warp_size % warps;
       row < softmax.first_row() + rows && tile.has_row(row); row += warps)
    attend_plainly(tile, row);
}

template <int rows>
__forceinline__ void finish(const AttentionTile& tile, OnlineSoftmax<rows>& softmax,
                            const Sums<rows, form.slice()>& sums) {
  finish(tile, softmax, sums, [&] { store_rows(tile, softmax, sums); });
}

/// Some parts of one row, added in order. A warp holds it, with `width` neighbouring columns in each lane.
struct Joined {
  static constexpr int width = form.slice() <= 64 ? 2 : form.slice() <= 128 ? 4 : 8;
  static_assert(form.slice() <= width * warp_size);

  float top = lowest_score, total = 0, sums[width] = {};

  /// A whole batch is loaded before any is used, so that latencies overlap.
  template <int batch>
  __forceinline__ void add(const float* parts, int stride, int count) {
#pragma unroll 1
    for (; count > 0; count -= batch, parts += batch * stride) {
      float ends[batch][2], values[batch][width];
      float next = top;
#pragma unroll
      for (int part = 0; part < batch; ++part) {
        const int at = smaller(part, count - 1) * stride;
        load<f32>(ends[part], parts, at + form.slice());
        load<f32>(values[part], parts, at + smaller(lane() * width, form.slice() - width));
        next = fmaxf(next, ends[part][0]);
      }
      const float factor = weight_of(top - next);
      top = next, total *= factor;
#pragma unroll
      for (float& sum : sums) sum *= factor;
#pragma unroll
      for (int part = 0; part < batch; ++part) {
        const float weight = part < count ? weight_of(ends[part][0] - top) : 0;
        total += weight * ends[part][1];
#pragma unroll
        for (int j = 0; j < width; ++j) sums[j] += weight * values[part][j];
      }
    }
  }

  __forceinline__ void store_part(float* part) const {
    if (lane() * width < form.slice()) store<f32>(part, lane() * width, sums);
    if (lane() == 0) store<f32>(part, form.slice(), {top, total});
  }

  __forceinline__ void store_row(const Pack& pack, int row) {
    float probe = total;
#pragma unroll
    for (float& sum : sums) probe += sum *= inverse_of(total);
    if (isa::count_lanes(is_doubtful(pack.p, top, probe)) != 0) return attend_plainly(pack, row);
#pragma unroll
    for (int j = 0; j < width; j += 2)
      store_columns(pack, pack.row_in(pack.p.y, row), lane() * width + j, {sums[j], sums[j + 1]});
    if (lane() == 0) store_logarithm(pack, row, plain_score(top), total);
  }
};

/// A warp for each slice of each row.
extern "C" __global__ void __launch_bounds__(AttentionForm::join_warps* warp_size, 1)
    join(AttentionParams const __grid_constant__ p) {
  const i64 warp = i64{blockIdx.x} * AttentionForm::join_warps + threadIdx.x / warp_size;
  isa::await_earlier_grids();
  if (warp / form.slices >= p.all_rows) return;
  const auto [index, row] = p.rows.divide(static_cast<int>(warp / form.slices));
  const Pack pack(p, index, static_cast<int>(warp % form.slices));
  Joined joined;
  joined.add<Joined::width <= 4 ? 16 : 8>(pack.part(row, 0), form.part_floats(), p.splits);
  joined.store_row(pack, row);
}

}  // namespace strop::gpu
