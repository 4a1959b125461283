#pragma once

#include "emulator/block.hpp"

namespace strop::emulator {

enum class Input : char { f16, bf16, f32 };

/// A wave's `sums += a * b`. `layout` names a file in layouts/, and each lane gives `bytes` of each factor.
STROP_EMULATOR void multiply(const char* layout, Input input, const void* a, const void* b, unsigned bytes,
                             float* sums);

}  // namespace strop::emulator
