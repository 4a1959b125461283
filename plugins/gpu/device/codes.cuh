// 4-bit codes less their zero point, as pairs of f16 or bf16. A code goes into the last bits of a number, where it
// counts that number's steps, and one multiply-add does the rest. Nothing is rounded.
#pragma once

#include "gpu/device/element.cuh"

namespace strop::gpu {

template <DType type>
class Codes {
 public:
  /// What `of_byte` has divided by, since no bf16 is large enough to turn the smallest one into 1.
  static constexpr float byte_divisor = type == f16 ? 1 : 64;

  __forceinline__ explicit Codes(float zero) : zero_(zero) {}

  /// Codes `i` and `i + 4` of a word.
  __forceinline__ u32 of_nibbles(u32 word, int i) const {
    constexpr float base = type == f16 ? 1024 : 128;  // Its steps are 1.
    const u32 pair = isa::masked_with < 0x000f000f, type == f16 ? 0x64006400 : 0x43004300 > (word >> 4 * i);
    return isa::multiply_add_pairs<type>(pair, type == f16 ? 0x3c003c00 : 0x3f803f80,
                                         isa::pack<type>(-base - zero_, -base - zero_));
  }

  /// The two codes of one of its bytes. Each stays where it lies: in f16, in 1024 and in 64; in bf16, in a subnormal,
  /// which 2^127 and 2^123 then raise.
  __forceinline__ u32 of_byte(u32 word, int byte) const {
    const u32 pair = isa::masked_with < 0x00f0000f,
              type == f16 ? 0x54006400 : 0 > (isa::pick_bytes(word, 0, byte * 0x1111));
    return type == f16 ? isa::multiply_add_pairs<type>(pair, 0x3c003c00, isa::pack<type>(-1024 - zero_, -64 - zero_))
                       : isa::multiply_add_pairs<type>(pair, 0x7d007f00,
                                                       isa::pack<type>(-zero_ / byte_divisor, -zero_ / byte_divisor));
  }

 private:
  float zero_;
};

}  // namespace strop::gpu
