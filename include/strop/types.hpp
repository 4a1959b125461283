// Element types and activations. This header includes nothing, so that device code can share it.
#pragma once

namespace strop {

/// Kernels compute with the first three, and a GEMM also takes those of 8 bits. The rest describe indices, masks, keys
/// and payloads. A boolean is a byte. e4m3 has no infinity.
enum class DType { f32, f16, bf16, f64, i8, i16, i32, i64, i128, u8, u16, u32, u64, u128, boolean, e4m3, e5m2 };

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

enum class TypeKind : char { none, real, signed_integer, unsigned_integer };

struct TypeInfo {
  char name[8];
  int bits;
  TypeKind kind;
  int precision;    ///< In bits, without the sign.
  double smallest;  ///< Above zero, and normal.
  double largest;   ///< Finite; to the nearest double.
};

inline constexpr int type_count = static_cast<int>(DType::e5m2) + 1;

/// In the order of `DType`. The last stands for a value that names no type.
#ifndef __HIP__  // Its kernels would read an inline constant from memory.
inline
#endif
    constexpr TypeInfo type_table[type_count + 1] = {{"f32", 32, TypeKind::real, 24, 0x1p-126, 0x1.fffffep127},
                                                     {"f16", 16, TypeKind::real, 11, 0x1p-14, 0x1.ffcp15},
                                                     {"bf16", 16, TypeKind::real, 8, 0x1p-126, 0x1.fep127},
                                                     {"f64", 64, TypeKind::real, 53, 0x1p-1022, 0x1.fffffffffffffp1023},
                                                     {"i8", 8, TypeKind::signed_integer, 7, 1, 0x1p7 - 1},
                                                     {"i16", 16, TypeKind::signed_integer, 15, 1, 0x1p15 - 1},
                                                     {"i32", 32, TypeKind::signed_integer, 31, 1, 0x1p31 - 1},
                                                     {"i64", 64, TypeKind::signed_integer, 63, 1, 0x1p63},
                                                     {"i128", 128, TypeKind::signed_integer, 127, 1, 0x1p127},
                                                     {"u8", 8, TypeKind::unsigned_integer, 8, 1, 0x1p8 - 1},
                                                     {"u16", 16, TypeKind::unsigned_integer, 16, 1, 0x1p16 - 1},
                                                     {"u32", 32, TypeKind::unsigned_integer, 32, 1, 0x1p32 - 1},
                                                     {"u64", 64, TypeKind::unsigned_integer, 64, 1, 0x1p64},
                                                     {"u128", 128, TypeKind::unsigned_integer, 128, 1, 0x1p128},
                                                     {"bool", 8, TypeKind::unsigned_integer, 1, 1, 1},
                                                     {"e4m3", 8, TypeKind::real, 4, 0x1p-6, 448},
                                                     {"e5m2", 8, TypeKind::real, 3, 0x1p-14, 57344},
                                                     {"unknown", 0, TypeKind::none, 0, 0, 0}};

constexpr const TypeInfo& info_of(DType dtype) {
  return type_table[static_cast<unsigned>(dtype) < type_count ? static_cast<int>(dtype) : type_count];
}

/// Bytes in one element, or 0 for a value that names no type.
constexpr int size_of(DType dtype) { return info_of(dtype).bits / 8; }

constexpr bool is_real(DType dtype) { return info_of(dtype).kind == TypeKind::real; }

/// Whether every kernel that does arithmetic knows it.
constexpr bool is_compute_type(DType dtype) { return dtype == f32 || dtype == f16 || dtype == bf16; }

constexpr bool is_fp8(DType dtype) { return dtype == DType::e4m3 || dtype == DType::e5m2; }

/// Whether it is a number in one byte, as a quantised GEMM takes them.
constexpr bool is_byte_type(DType dtype) { return is_fp8(dtype) || dtype == DType::i8 || dtype == DType::u8; }

/// Whether it is a boolean, or an integer that i64 holds. Elementwise steps know those too.
constexpr bool is_integer_type(DType dtype) {
  return info_of(dtype).kind >= TypeKind::signed_integer && info_of(dtype).precision < 64;
}

}  // namespace strop
