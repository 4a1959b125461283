// Element types and activations. This header includes nothing, so that device code can share it.
#pragma once

namespace strop {

/// Convolution and GEMM take the first three. The rest describe keys and payloads.
enum class DType { f32, f16, bf16, f64, i8, i16, i32, i64, i128, u8, u16, u32, u64, u128 };

enum class Activation { none, relu, relu6, leaky_relu, hardswish, sigmoid, silu, gelu, gelu_tanh };

inline constexpr DType f32 = DType::f32;
inline constexpr DType f16 = DType::f16;
inline constexpr DType bf16 = DType::bf16;

inline constexpr Activation relu = Activation::relu;
inline constexpr Activation relu6 = Activation::relu6;
inline constexpr Activation leaky_relu = Activation::leaky_relu;
inline constexpr Activation hardswish = Activation::hardswish;
inline constexpr Activation sigmoid = Activation::sigmoid;
inline constexpr Activation silu = Activation::silu;
inline constexpr Activation gelu = Activation::gelu;
inline constexpr Activation gelu_tanh = Activation::gelu_tanh;

/// Bytes in one element, or 0 for a value that names no type.
constexpr int size_of(DType dtype) {
  switch (dtype) {
    case DType::i8:
    case DType::u8: return 1;
    case DType::f16:
    case DType::bf16:
    case DType::i16:
    case DType::u16: return 2;
    case DType::f32:
    case DType::i32:
    case DType::u32: return 4;
    case DType::f64:
    case DType::i64:
    case DType::u64: return 8;
    case DType::i128:
    case DType::u128: return 16;
  }
  return 0;
}

}  // namespace strop
