// Merge path in one launch, with no workspace.
//
// Each block owns a long share of the output, and two of its warps search the inputs for the share's two ends. From
// there the block streams: each input flows through a ring in shared memory, keys and values together, and a tile's
// merge says where the next tile starts, so every element is loaded once and global memory is never searched again.
// In a tile each thread finds its own diagonal and merges `items` outputs. A tile from one input alone is just copied.
#include "gpu/merge/column.cuh"

namespace strop::gpu {

using Key = plugin::Bits<size_of(spec.key)>;
constexpr bool has_values = spec.value_bytes != 0;

/// A key as a register holds it. One that is narrower is extended once, when it is loaded.
using Held = plugin::Bits<larger<int>(sizeof(Key), 4)>;

template <class Bits>
__forceinline__ auto held(Bits key) {
  if constexpr (sizeof key >= 4) {
    return key;
  } else {
    constexpr int unused = 32 - 8 * sizeof key;
    constexpr bool is_signed = info_of(spec.key).kind == TypeKind::signed_integer;
    return isa::opaque(is_signed ? static_cast<int>(u32{key} << unused) >> unused : key);
  }
}

/// A choice between structs is one between their addresses, which would keep them in memory on AMD's GPUs.
template <class Bits>
__forceinline__ Bits either(bool condition, Bits if_so, Bits if_not) {
  if constexpr (sizeof(Bits) == 16) {
    return {either(condition, if_so.low, if_not.low), either(condition, if_so.high, if_not.high)};
  } else {
    return condition ? if_so : if_not;
  }
}

/// `plugin::KeyOrder`'s order of held keys, with floating-point ones compared by the hardware.
template <class Bits>
__forceinline__ bool precedes(Bits left, Bits right) {
  if constexpr (plugin::infinity_bits(spec.key) == 0) {
    constexpr plugin::KeyOrder<sizeof(Bits), false> rank(spec.key, spec.descending);
    return rank(left) < rank(right);
  } else {
    const auto value = [](auto bits) {
      if constexpr (sizeof bits == 8) {
        return __builtin_bit_cast(double, bits);
      } else {
        return spec.key == f16 ? isa::f16_to_float(bits) : __uint_as_float(spec.key == bf16 ? bits << 16 : bits);
      }
    };
    const auto low = value(spec.descending ? right : left);
    const auto high = value(spec.descending ? left : right);
    return low == low && !(low >= high);
  }
}

/// How many of the first `diagonal` outputs come from the first input. A whole warp calls it, and probes 32 places at
/// once. Inputs that are alike cross near their proportion, so a long search first looks closely around that.
__forceinline__ i64 search_inputs(const MergeParams& p, i64 diagonal) {
  constexpr i64 close_step = warp_size * warp_size;
  const auto key = [](const MergeArray& array, i64 index) {
    return held(static_cast<const Key*>(array.data)[spec.vector_loads ? index : index * array.stride]);
  };
  const MergeColumn& keys = p.operands.keys;
  i64 low = larger<i64>(0, diagonal - p.operands.size2);
  i64 high = smaller(diagonal, p.operands.size1);
  for (bool guess = high - low > warp_size * close_step; low < high; guess = false) {
    const i64 step = guess ? close_step : ceil_div(high - low, warp_size);
    const i64 origin = guess ? static_cast<i64>(diagonal * p.first_fraction) - warp_size / 2 * step : low + step - 1;
    const i64 probe = origin + threadIdx.x % warp_size * step;
    const int passed = isa::count_lanes(
        probe < low || (probe < high && !precedes(key(keys.second, diagonal - 1 - probe), key(keys.first, probe))));
    if (passed > 0) low = larger(low, origin + (passed - 1) * step + 1);
    if (passed < warp_size) high = smaller(high, origin + passed * step);
  }
  return low;
}

/// What a block's threads tell each other.
struct Notes {
  i64 cuts[2];  ///< In the first input, of the share's start and end.
  int taken;    ///< From the first input, by the last tile.
};

class Stream {
 public:
  __forceinline__ Stream(char* shared, const MergeOperands& operands, Window first, Window second)
      : keys_(shared, operands.keys),
        values_(shared + spec.column_bytes(sizeof(Key)), operands.values),
        first_(first),
        second_(second) {}

  /// Writes `size` outputs at `out`. One group of loads is committed for each tile, `stages` tiles ahead.
  __forceinline__ void run(i64 out, int size, int& taken) {
#pragma unroll 1
    for (int stage = 1; stage <= spec.stages; ++stage) fetch(stage * (spec.capacity() / spec.stages));
#pragma unroll 1
    for (; size > 0; size -= spec.tile(), out += spec.tile()) {
      const int count = smaller(size, spec.tile());
      if constexpr (spec.asynchronous) isa::await_copies<spec.stages - 1>();
      __syncthreads();

      const int last = (count - 1) * unit;
      const bool second_alone = first_.left() == 0 || (second_.left() >= count && second_wins(0, last));
      const bool first_alone = second_.left() == 0 || (first_.left() >= count && !second_wins(last, 0));
      const bool mixed = !first_alone && !second_alone;
      int from_first = second_alone ? 0 : count;
      if (mixed) {
        const bool near_an_end = smaller(first_.left(), second_.left()) < spec.tile();
        const int reached = near_an_end ? merge_tile<true>(count) : merge_tile<false>(count);
        if (threadIdx.x == spec.threads - 1) taken = reached;
      } else {
        each([&](auto& column) { column.store_run(out, count, second_alone, second_alone ? second_.at : first_.at); });
      }
      __syncthreads();

      if (mixed) from_first = taken;
      first_.at += from_first;
      second_.at += count - from_first;
      fetch(spec.capacity());
      if (mixed) each([&](auto& column) { column.store_tile(out, count); });
    }
  }

 private:
  template <class Visit>
  __forceinline__ void each(Visit visit) const {
    visit(keys_);
    if constexpr (has_values) visit(values_);
  }

  /// Fills both rings to `ahead` elements.
  __forceinline__ void fetch(int ahead) {
    const auto top_up = [&](bool second, Window& window) {
      const int to = smaller((window.at & -Window::grain) + ahead, window.end);
      each([&](auto& column) { column.fetch(second, window, to); });
      window.fetched = to;
    };
    top_up(false, first_);
    top_up(true, second_);
    if constexpr (spec.asynchronous) isa::commit_copies();
  }

  // The merge counts in bytes of keys, which spares a multiplication for each address.
  static constexpr int unit = sizeof(Key);

  /// Of the key that lies `ahead` bytes into what is left of an input.
  __forceinline__ u32 offset_of(bool second, int ahead) const {
    const u32 position = static_cast<u32>(second ? second_.at : first_.at) * unit + ahead;
    return (second ? Column<unit>::pitch * unit : 0) + position % (spec.capacity() * unit);
  }

  __forceinline__ Held key_at(u32 offset) const { return held(keys_.at_offset<unit>(offset)); }

  __forceinline__ bool second_wins(int in_first, int in_second) const {
    return precedes(key_at(offset_of(true, in_second)), key_at(offset_of(false, in_first)));
  }

  /// Merges this thread's outputs into the tile, and gives how many keys of the first input the tile has used by their
  /// end. Beyond `count` it moves whatever the rings hold, which is never stored.
  template <bool near_an_end>
  __forceinline__ int merge_tile(int count) const {
    const int start = static_cast<int>(threadIdx.x) * spec.items;
    const int left1 = smaller(first_.left(), spec.tile()) * unit;
    const int left2 = smaller(second_.left(), spec.tile()) * unit;
    const int diagonal = (near_an_end ? smaller(start, count) : start) * unit;
    const int most = near_an_end ? smaller(diagonal, left1) : diagonal;
    int used1 = near_an_end ? larger(0, diagonal - left2) : 0;
#pragma unroll
    for (int step = spec.capacity() / spec.stages / 2 * unit; step >= unit; step /= 2) {
      const int probe = used1 + step;
      const bool beyond = second_wins(probe - unit, diagonal - probe);
      used1 = beyond || probe > most ? used1 : probe;
    }

    const u32 origin1 = offset_of(false, used1) - used1;
    const u32 origin2 = offset_of(true, diagonal - used1) - (diagonal - used1);
    u32 at1 = origin1 + used1;
    u32 at2 = origin2 + diagonal - used1;
    Held key1 = key_at(at1);
    Held key2 = key_at(at2);
#pragma unroll
    for (int item = 0; item < spec.items; ++item) {
      bool second = precedes(key2, key1);
      if constexpr (near_an_end) second = at1 >= origin1 + left1 || (second && at2 < origin2 + left2);
      const u32 at = second ? at2 : at1;
      const Held next = key_at(at + unit);
      if constexpr (has_values) values_.tile(start + item) = values_.at_offset<unit>(at);
      keys_.tile(start + item) = static_cast<Key>(either(second, key2, key1));
      key1 = either(second, key1, next);
      key2 = either(second, next, key2);
      if (second) at2 += unit;
      if (!second) at1 += unit;
    }
    return static_cast<int>(at1 - origin1) / unit;
  }

  Column<sizeof(Key)> keys_;
  Column<larger(spec.value_bytes, 1)> values_;
  Window first_;
  Window second_;
};

extern "C" __global__ void __launch_bounds__(spec.threads, spec.resident) merge(MergeParams const __grid_constant__ p) {
  static_assert(spec.threads >= 2 * warp_size);
  constexpr int notes_offset = spec.column_bytes(sizeof(Key) + spec.value_bytes);
  static_assert(notes_offset + sizeof(Notes) <= spec.shared_bytes());
  char* const shared = isa::shared_memory();
  Notes& notes = *reinterpret_cast<Notes*>(shared + notes_offset);
  const i64 begin = blockIdx.x * p.share;
  const i64 end = smaller(begin + p.share, p.operands.size1 + p.operands.size2);
  isa::await_earlier_grids();

  if (const unsigned warp = threadIdx.x / warp_size; warp < 2) {
    const i64 cut = search_inputs(p, warp == 0 ? begin : end);
    if (threadIdx.x % warp_size == 0) notes.cuts[warp] = cut;
  }
  __syncthreads();

  // The clamp changes nothing if the inputs are sorted, and keeps the block within them if they are not.
  const i64 from = notes.cuts[0];
  const i64 to = smaller(larger(notes.cuts[1], from), from + (end - begin));
  Stream(shared, p.operands, {from, to}, {begin - from, end - to})
      .run(begin, static_cast<int>(end - begin), notes.taken);
}

}  // namespace strop::gpu
