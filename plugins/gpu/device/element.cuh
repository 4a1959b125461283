// Loads and stores of f32, f16 and bf16, as floats; and stores of what is quantised.
#pragma once

#include "instructions.cuh"

namespace strop::gpu {

template <bool condition, class IfTrue, class IfFalse>
struct Choose {
  using Type = IfTrue;
};

template <class IfTrue, class IfFalse>
struct Choose<false, IfTrue, IfFalse> {
  using Type = IfFalse;
};

template <DType type>
  requires(is_compute_type(type) || is_byte_type(type))
using Storage =
    typename Choose<type == f32, float, typename Choose<is_byte_type(type), unsigned char, u16>::Type>::Type;

/// Values that are moved by one instruction.
template <class Value, int count>
struct alignas(smaller<int>(sizeof(Value) * count, 16)) Vector {
  Value at[count];
};

template <DType type>
__forceinline__ float to_float(Storage<type> value) {
  if constexpr (type == f16) return isa::f16_to_float(value);
  if constexpr (type == bf16) return __uint_as_float(u32{value} << 16);
  if constexpr (type == f32 || type == DType::u8) return value;
  if constexpr (type == DType::i8) return static_cast<signed char>(value);
  if constexpr (type == DType::e4m3) return isa::f16_to_float(isa::widen_e4m3(value));
  if constexpr (type == DType::e5m2) return isa::f16_to_float(value << 8);
}

/// Half 0 or 1 of a word of 16-bit values.
template <DType type>
__forceinline__ float unpack(u32 word, int half) {
  if constexpr (type == bf16) return __uint_as_float(half == 0 ? word << 16 : word & 0xffff0000);
  return isa::f16_to_float(static_cast<u16>(word >> 16 * half));
}

template <DType type>
__forceinline__ float load(const void* data, i64 index) {
  return to_float<type>(static_cast<const Storage<type>*>(data)[index]);
}

/// For the few kernels whose types are not fixed when they are compiled. Any other type gives NaN.
__forceinline__ float load(DType type, const void* data, i64 index) {
  if (type == f32) return load<f32>(data, index);
  if (type == f16) return load<f16>(data, index);
  return type == bf16 ? load<bf16>(data, index) : __uint_as_float(0x7fffffff);
}

/// The same with fp8 too.
__forceinline__ float load_real(DType type, const void* data, i64 index) {
  return type == DType::e4m3   ? load<DType::e4m3>(data, index)
         : type == DType::e5m2 ? load<DType::e5m2>(data, index)
                               : load(type, data, index);
}

/// Loads `count` neighbours from an address that is aligned to all of them, or to 16 bytes.
template <DType type, int count>
__forceinline__ void load(float (&values)[count], const void* data, i64 index) {
  const auto* first = static_cast<const Storage<type>*>(data) + index;
  if constexpr (size_of(type) != 2 || count == 1) {
    const auto stored = *reinterpret_cast<const Vector<Storage<type>, count>*>(first);
#pragma unroll
    for (int i = 0; i < count; ++i) values[i] = to_float<type>(stored.at[i]);
  } else {
    const auto words = *reinterpret_cast<const Vector<u32, count / 2>*>(first);
#pragma unroll
    for (int i = 0; i < count; ++i) values[i] = unpack<type>(words.at[i / 2], i % 2);
  }
}

/// Stores `count` neighbours, likewise. With `rectify`, it applies ReLU on the way.
template <DType type, bool rectify = false, int count>
__forceinline__ void store(void* data, i64 index, const float (&values)[count]) {
  auto* first = static_cast<Storage<type>*>(data) + index;
  if constexpr (type == f32) {
    Vector<float, count> stored;
#pragma unroll
    for (int i = 0; i < count; ++i) stored.at[i] = rectify ? isa::at_least(values[i], 0) : values[i];
    *reinterpret_cast<Vector<float, count>*>(first) = stored;
  } else if constexpr (is_byte_type(type)) {
    const auto value = [&](int i) { return rectify ? isa::at_least(values[i % count], 0) : values[i % count]; };
    Vector<u16, ceil_div(count, 2)> pairs;
#pragma unroll
    for (int i = 0; i < count; i += 2) pairs.at[i / 2] = isa::pack_bytes<type>(value(i), value(i + 1));
    if constexpr (count == 1) *first = pairs.at[0];
    if constexpr (count != 1) *reinterpret_cast<decltype(pairs)*>(first) = pairs;
  } else if constexpr (count == 1) {
    *first = static_cast<u16>(isa::pack<type, rectify>(values[0], 0));
  } else {
    Vector<u32, count / 2> words;
#pragma unroll
    for (int i = 0; i < count / 2; ++i) words.at[i] = isa::pack<type, rectify>(values[2 * i], values[2 * i + 1]);
    *reinterpret_cast<Vector<u32, count / 2>*>(first) = words;
  }
}

template <DType type, bool rectify = false>
__forceinline__ void store(void* data, i64 index, float value) {
  const float values[] = {value};
  store<type, rectify>(data, index, values);
}

__forceinline__ void store(DType type, void* data, i64 index, float value) {
  if (type == f32) store<f32>(data, index, value);
  if (type == f16) store<f16>(data, index, value);
  if (type == bf16) store<bf16>(data, index, value);
}

}  // namespace strop::gpu
