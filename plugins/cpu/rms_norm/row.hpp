#pragma once

#include <cstdint>
#include <string_view>

#include "strop/types.hpp"

namespace strop::cpu {

/// Normalises `count` neighbours, and gives the inverse deviation. `x` may be `y`, and `weight` null.
using NormaliseRow = float (*)(const void* x, const float* weight, void* y, std::int64_t count, float eps);

/// For an instruction set that the machine has, and the type of both x and y.
NormaliseRow row_normaliser(std::string_view instruction_set, DType type);

}  // namespace strop::cpu
