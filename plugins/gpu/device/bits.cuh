// Loads and stores of integers and booleans, and of elements that are only moved.
#pragma once

#include "gpu/device/element.cuh"
#include "strop/plugin/integers.hpp"

namespace strop::gpu {

/// What one instruction moves.
template <int bytes>
using Bits = typename Choose<
    bytes <= 2, typename Choose<bytes == 1, unsigned char, u16>::Type,
    typename Choose<bytes == 4, u32, typename Choose<bytes == 8, u64, Vector<u32, 4>>::Type>::Type>::Type;

/// `count` neighbours of this size, from element `index` on.
template <int size, int count>
__forceinline__ Bits<size * count>& bits_at(void* data, i64 index) {
  return *reinterpret_cast<Bits<size * count>*>(static_cast<char*>(data) + index * size);
}

/// As those of element.cuh.
template <DType type, int count>
__forceinline__ void load(i64 (&values)[count], const void* data, i64 index) {
  using Element = Bits<size_of(type)>;
  const auto stored = *reinterpret_cast<const Vector<Element, count>*>(static_cast<const Element*>(data) + index);
#pragma unroll
  for (int i = 0; i < count; ++i)
    values[i] = plugin::integer_step({.op = plugin::Op::to_integer, .type = type}, stored.at[i] != 0,
                                     static_cast<i64>(stored.at[i]));
}

template <DType type, int count>
__forceinline__ void store(void* data, i64 index, const i64 (&values)[count]) {
  using Element = Bits<size_of(type)>;
  Vector<Element, count> stored;
#pragma unroll
  for (int i = 0; i < count; ++i) stored.at[i] = static_cast<Element>(values[i]);
  *reinterpret_cast<Vector<Element, count>*>(static_cast<Element*>(data) + index) = stored;
}

/// Of an i32 or an i64.
template <DType type>
__forceinline__ i64 load_index(const void* data, i64 index) {
  return static_cast<const typename Choose<type == DType::i32, int, i64>::Type*>(data)[index];
}

}  // namespace strop::gpu
