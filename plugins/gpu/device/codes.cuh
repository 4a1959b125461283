// 4-bit codes less their zero point, as pairs of f16 or bf16. A code goes into the last bits of a number, where it
// counts that number's steps, and one multiply-add does the rest. Nothing is rounded.
#pragma once

#include "gpu/device/element.cuh"

namespace strop::gpu {

template <DType type>
class Codes {
 public:
  /// What `of_byte` and `of_word` have divided by, since no bf16 is large enough to turn the smallest one into 1.
  static constexpr float divisor = type == f16 ? 1 : 64;

  __forceinline__ explicit Codes(float zero) : zero_(zero) {}

  /// The two codes of one of a word's bytes.
  __forceinline__ u32 of_byte(u32 word, int byte) const {
    return in_place<0, 1>(isa::pick_bytes(word, 0, byte * 0x1111));
  }

  /// Codes `i` and `i + 4`.
  __forceinline__ u32 of_word(u32 word, int i) const {
    return i % 2 == 0 ? in_place<0, 0>(word >> i / 2 * 8) : in_place<1, 1>(word >> i / 2 * 8);
  }

  /// The same with no divisor, for one more shift.
  __forceinline__ u32 whole_of_word(u32 word, int i) const {
    if constexpr (type == f16) return of_word(word, i);
    const u32 pair = isa::masked_with<0x000f000f, 0x43004300>(word >> 4 * i);  // The steps of 128 are 1.
    return isa::multiply_add_pairs<type>(pair, 0x3f803f80, isa::pack<type>(-128 - zero_, -128 - zero_));
  }

 private:
  /// Takes nibble 0 or 1 of each half where it lies: in f16, as part of 1024 or of 64; in bf16, as a subnormal, which
  /// 2^127 or 2^123 then raises.
  template <int low, int high>
  __forceinline__ u32 in_place(u32 word) const {
    constexpr auto for_each = [](u32 first, u32 second) {
      return (low ? second : first) | (high ? second : first) << 16;
    };
    const u32 pair = isa::masked_with < for_each(0x0f, 0xf0), type == f16 ? for_each(0x6400, 0x5400) : 0 > (word);
    if constexpr (type == f16)
      return isa::multiply_add_pairs<type>(pair, 0x3c003c00,
                                           isa::pack<type>((low ? -64 : -1024) - zero_, (high ? -64 : -1024) - zero_));
    return isa::multiply_add_pairs<type>(pair, for_each(0x7f00, 0x7d00),
                                         isa::pack<type>(-zero_ / divisor, -zero_ / divisor));
  }

  float zero_;
};

}  // namespace strop::gpu
