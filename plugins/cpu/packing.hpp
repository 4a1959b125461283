// Moves blocks between a contraction's tensors, of any type and strides, and the dense f32 that the vector code uses.
#pragma once

#include "common/contraction.hpp"

namespace strop::cpu {

struct Range {
  std::int64_t begin;
  std::int64_t size;
};

/// Writes rows of A one after another, `depth.size` apart. A convolution's padding becomes zeros.
void pack_a(const Contraction& problem, const void* a, std::int64_t batch, Range rows, Range depth, float* packed);

/// Writes B as panels of `width` columns and `depth.size` rows. The last panel is filled up with zeros.
void pack_b(const Contraction& problem, const void* b, std::int64_t batch, Range columns, Range depth, int width,
            float* packed);

/// Applies the epilogue to sums whose rows are `pitch` apart, and stores them.
void store_block(const Contraction& problem, const plugin::Arguments& arguments, std::int64_t batch, Range rows,
                 Range columns, float* sums, std::int64_t pitch);

}  // namespace strop::cpu
