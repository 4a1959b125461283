// Scales and zero points, each of which serves a block of a matrix.
#pragma once

#include "problem/builder.hpp"

namespace strop::detail {

/// A block of 0 stands for the whole size.
constexpr std::int64_t blocks_in(std::int64_t size, std::int64_t block) {
  return block == 0 || size == 0 ? 1 : (size - 1) / block + 1;
}

/// Adds the scale and the zero point of the operand `name`, if it has any, and the block that they serve. `shape` is
/// that of the values which it stands for, with the problem's batch.
void add_scales(ProblemBuilder& problem, const std::string& name, const Dims& shape);

/// Adds an output of scales, which is f32.
void add_output_scale(ProblemBuilder& problem, std::string_view name, const Dims& shape);

/// Refuses a type that is not e4m3, e5m2 or i8.
void require_quantised_type(Role role, DType dtype);

}  // namespace strop::detail
