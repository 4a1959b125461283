#pragma once

#include "emulator/block.hpp"
#include "strop/types.hpp"

namespace strop::emulator {

/// A warp's m16n8 product. Each lane gives four sums, and four words of A followed by two of B. f32 means TF32.
STROP_EMULATOR void multiply(DType type, float* sums, const unsigned* operands, unsigned depth);
/// The same at a depth of 32, for i8 and u8.
STROP_EMULATOR void multiply_integers(DType a, DType b, int* sums, const unsigned* operands);

}  // namespace strop::emulator
