// Where a tile of attention lies: its rows among the queries and the heads, and its keys among the pages.
#pragma once

#include "gpu/device/bits.cuh"
#include "gpu/shared/attention_spec.hpp"

namespace strop::gpu {

using plugin::KeyRange;

constexpr AttentionForm form = spec.form;
inline constexpr float lowest_score = -0x1.fffffep127F;
inline constexpr float unseen = __builtin_bit_cast(float, 0xff800000U);

__forceinline__ i64 table_entry(const Strided& table, bool wide, int batch, int index) {
  const i64 at = batch * table.batch + index * table.column;
  return wide ? load_index<DType::i64>(table.data, at) : load_index<DType::i32>(table.data, at);
}

/// Some heads of one sequence that share their keys, and a slice of their values' depth.
struct Pack {
  const AttentionParams& p;
  int index, slice;
  int batch, first_head, key_head, length;

  __forceinline__ Pack(const AttentionParams& params, int number, int its_slice)
      : p(params), index(number), slice(form.slices > 1 ? its_slice : 0) {
    const auto [sequence, within] = p.packs_in_sequence.divide(index);
    batch = sequence;
    first_head = form.packs ? within * p.pack_heads.value : within;
    key_head = form.packs ? within : p.packs_in_group.divide(within).quotient;
    length =
        form.has_lengths ? plugin::length_within(table_entry(p.lengths, p.wide_lengths, batch, 0), p.keys) : p.keys;
  }

  __forceinline__ int first_column() const { return slice * form.slice(); }
  __forceinline__ bool has_column(int column) const {
    return column < form.slice() &&
           (form.slices * form.slice() == form.value_depth || first_column() + column < form.value_depth);
  }

  __forceinline__ bool has_row(int row) const { return row < p.rows.value; }

  /// The query, and the head within the pack. Rows beyond the last repeat it.
  __forceinline__ Division split_row(int row) const {
    row = smaller(row, p.rows.value - 1);
    return form.packs ? p.pack_heads.divide(row) : Division{row, 0};
  }

  /// In q, the mask or an output.
  __forceinline__ i64 row_in(const Strided& tensor, int row) const {
    const auto [query, head] = split_row(row);
    return batch * tensor.batch + (first_head + head) * tensor.head + query * tensor.row;
  }

  __forceinline__ KeyRange keys_of(int row) const {
    return form.banded ? p.band.keys_of(split_row(row).quotient, length) : KeyRange{0, length};
  }

  /// The page, or the sequence, and the row there. The page is -1 for a key that is not held, and reads as zeros.
  __forceinline__ Division place_of(int key) const {
    if (key >= length) return {-1, 0};
    if constexpr (!form.paged) return {batch, key};
    const auto [number, row] = p.page_size.divide(key);
    const i64 page = table_entry(p.pages, p.wide_pages, batch, number);
    return {page >= 0 && page < p.page_count ? static_cast<int>(page) : -1, row};
  }

  /// In k or v. Null if it is not held.
  __forceinline__ const Storage<form.input>* key_in(const Strided& tensor, int key) const {
    const auto [page, row] = place_of(key);
    const i64 at =
        (form.paged ? page : batch) * tensor.batch + key_head * tensor.head + (form.paged ? row : key) * tensor.row;
    return page >= 0 ? static_cast<const Storage<form.input>*>(tensor.data) + at : nullptr;
  }

  __forceinline__ const void* mask_of(int row) const {
    const int repeated = form.mask_repeats ? batch - p.mask_period.divide(batch).remainder : 0;
    return static_cast<const char*>(p.mask.data) + (row_in(p.mask, row) - repeated * p.mask.batch) * size_of(form.mask);
  }

  /// What a row of the mask adds to the scores of neighbouring keys. Keys beyond the last repeat it.
  template <int count>
  __forceinline__ void load_biases(float (&biases)[count], const void* line, u32 key) const {
    const i64 at = smaller<u32>(key, p.keys - count) * (form.mask_is_dense ? 1 : p.mask.column);
    if constexpr (is_real(form.mask)) {
      load<form.mask>(biases, line, at);
    } else {
      const auto seen = *reinterpret_cast<const Vector<unsigned char, count>*>(static_cast<const char*>(line) + at);
#pragma unroll
      for (int v = 0; v < count; ++v) biases[v] = seen.at[v] != 0 ? 0 : unseen;
    }
  }

  __forceinline__ float bias(int row, int key) const {
    float one[1] = {};
    if constexpr (form.masked) load_biases(one, mask_of(row), key);
    return one[0];
  }

  __forceinline__ float* part(int row, int split) const {
    return p.parts +
           (((i64{index} * p.rows.value + row) * form.slices + slice) * p.splits + split) * form.part_floats();
  }
};

/// `tile_m` rows of a pack, and their share of the keys that any of them sees.
struct AttentionTile : Pack {
  int first_row, split;
  KeyRange keys;  ///< It starts at a multiple of `tile_n`, and may be empty.

  __forceinline__ AttentionTile(const AttentionParams& params, int work)
      : AttentionTile(params, params.schedule.tile<1, spec.tile_m>(work, 0)) {}

 private:
  // The last rows see the most keys, so they go first.
  __forceinline__ AttentionTile(const AttentionParams& params, TileCorner corner)
      : Pack(params, corner.row, corner.inner_batch),
        first_row(round_up(p.rows.value, spec.tile_m) - spec.tile_m - corner.column),
        split(corner.outer_batch),
        keys{keys_of(first_row).begin / spec.tile_n * spec.tile_n, keys_of(first_row + spec.tile_m - 1).end} {
    if (p.splits == 1) return;
    const int share = ceil_div(ceil_div(keys.end - keys.begin, spec.tile_n), p.splits) * spec.tile_n;
    keys.begin += split * share;
    keys.end = smaller(keys.end, keys.begin + share);
  }
};

}  // namespace strop::gpu
