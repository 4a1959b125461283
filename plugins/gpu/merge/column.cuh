// The way of a merge's keys, or of its values, through shared memory.
//
// Each input has a ring. The two are merged into a tile, from which the output is stored in whole vectors.
#pragma once

#include "gpu/merge/spec.hpp"
#include "instructions.cuh"
#include "strop/plugin/order.hpp"

namespace strop::gpu {

struct alignas(16) Vector {
  u32 words[4];
};

/// A block's part of one input. Positions count from `origin`, which starts a vector of any type.
struct Window {
  static constexpr int grain = sizeof(Vector);

  i64 origin;
  int at;  ///< The next element to merge.
  int end;
  int fetched = 0;  ///< Up to here, elements are in the ring or on their way.

  __forceinline__ Window(i64 begin, i64 stop)
      : origin(begin & -grain), at(static_cast<int>(begin - origin)), end(static_cast<int>(stop - origin)) {}

  __forceinline__ int left() const { return end - at; }
};

template <int bytes>
class Column {
 public:
  using Element = plugin::Bits<bytes>;

  __forceinline__ Column(char* shared, const MergeColumn& arrays)
      : rings_(reinterpret_cast<Element*>(shared)), arrays_(arrays) {}

  /// From the first ring to the second.
  static constexpr int pitch = spec.capacity() + merge_overhang;

  __forceinline__ Element& ring(bool second, int position) const {
    return rings_[(second ? pitch : 0) + (position & (capacity - 1))];
  }

  /// The element that is `offset` bytes into the rings of a column whose elements have `unit` bytes.
  template <int unit>
  __forceinline__ Element at_offset(u32 offset) const {
    const u32 own = bytes >= unit ? offset * (bytes / unit) : offset / larger(unit / bytes, 1);
    return *reinterpret_cast<const Element*>(reinterpret_cast<const char*>(rings_) + own);
  }

  __forceinline__ Element& tile(int index) const { return rings_[2 * pitch + index]; }

  /// Starts the loads from the window's `fetched` up to `to`, which is its end or starts a vector.
  __forceinline__ void fetch(bool second, const Window& window, int to) const {
    const MergeArray& array = second ? arrays_.second : arrays_.first;
    const i64 stride = spec.vector_loads ? 1 : array.stride;
    const Element* source = static_cast<const Element*>(array.data) + window.origin * stride;
    int from = window.fetched;
    if constexpr (spec.vector_loads) {
#pragma unroll 1
      for (int at = from + thread() * per_vector; at + per_vector <= to; at += spec.threads * per_vector) {
        load<Vector>(second, at, source + at);
      }
      if (to % per_vector == 0) return;
      from = larger(from, to & -per_vector);
    }
#pragma unroll 1
    for (int at = from + thread(); at < to; at += spec.threads) load<Element>(second, at, source + at * stride);
  }

  /// Writes the tile's first `count` elements to the output at `out`.
  __forceinline__ void store_tile(i64 out, int count) const {
    store(
        out, count, [&](int index) { return tile(index); },
        [&](int index) { return reinterpret_cast<const Vector&>(tile(index)); });
  }

  /// The same for elements of a ring, from `position` on.
  __forceinline__ void store_run(i64 out, int count, bool second, int position) const {
    store(
        out, count, [&](int index) { return ring(second, position + index); },
        [&](int index) { return unaligned_vector(second, position + index); });
  }

 private:
  static constexpr int capacity = spec.capacity();
  static constexpr int per_vector = sizeof(Vector) / bytes;
  static_assert((capacity & (capacity - 1)) == 0 && capacity / spec.stages >= spec.tile() + Window::grain);
  static_assert(spec.items < merge_overhang && merge_overhang % Window::grain == 0);

  static __forceinline__ int thread() { return static_cast<int>(threadIdx.x); }

  template <class Unit>
  __forceinline__ void load(bool second, int position, const Element* source) const {
    const auto copy_to = [source](Element* slot) {
      if constexpr (spec.asynchronous && sizeof(Unit) >= 4) {
        isa::copy_async<sizeof(Unit)>(slot, source, true);
      } else {
        *reinterpret_cast<Unit*>(slot) = *reinterpret_cast<const Unit*>(source);
      }
    };
    copy_to(&ring(second, position));
    if ((position & (capacity - 1)) < merge_overhang) copy_to(&ring(second, position) + capacity);
  }

  __forceinline__ Vector unaligned_vector(bool second, int position) const {
    if constexpr (bytes == 16) return reinterpret_cast<const Vector&>(ring(second, position));
    constexpr int per_word = larger(4 / bytes, 1);
    const u32* words = reinterpret_cast<const u32*>(&ring(second, position & -per_word));
    const int shift = (position & (per_word - 1)) * bytes * 8;
    const auto word = [&](int index) {
      return static_cast<u32>((u64{words[index + 1]} << 32 | words[index]) >> shift);
    };
    return {word(0), word(1), word(2), word(3)};
  }

  template <class ElementAt, class VectorAt>
  __forceinline__ void store(i64 out, int count, ElementAt element_at, VectorAt vector_at) const {
    const i64 stride = spec.vector_stores ? 1 : arrays_.out.stride;
    Element* destination = static_cast<Element*>(arrays_.out.data) + out * stride;
    int from = 0;
    if constexpr (spec.vector_stores) {
#pragma unroll
      for (int pass = 0; pass < ceil_div(spec.items, per_vector); ++pass) {
        const int index = (pass * spec.threads + thread()) * per_vector;
        if (index + per_vector <= count) isa::store_global(destination + index, vector_at(index).words);
      }
      from = count & -per_vector;
    }
#pragma unroll 1
    for (int index = from + thread(); index < count; index += spec.threads) {
      destination[index * stride] = element_at(index);
    }
  }

  Element* rings_;
  const MergeColumn& arrays_;
};

}  // namespace strop::gpu
