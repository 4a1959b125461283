// Host arrays of any type, as bytes.
#pragma once

#include <span>

#include "strop/tensor.hpp"

namespace strop::detail {

double load_value(DType dtype, std::span<const std::byte> bytes, std::size_t index);
/// Likewise, without rounding an integer beyond 2^53.
long double load_wide(DType dtype, std::span<const std::byte> bytes, std::size_t index);

/// Throws for a value that an integer type cannot hold.
std::vector<std::byte> encode_values(DType dtype, std::span<const double> values);
std::vector<std::byte> encode_values(DType dtype, std::span<const long double> values);

/// Values from -1 to 1, or integers from 0 to 99, which repeat to fill `count` elements.
std::vector<std::byte> random_pattern(DType dtype, std::int64_t count, std::size_t seed);
/// Likewise, indices of an axis of this size, from either end. A few lie beyond it.
std::vector<std::byte> random_indices(DType dtype, std::int64_t count, std::int64_t size, std::size_t seed);
/// Likewise, integers between two bounds, which are among them. Each comes once before any comes again.
std::vector<std::byte> random_within(DType dtype, std::int64_t count, std::pair<std::int64_t, std::int64_t> bounds,
                                     std::size_t seed);
/// Moves the values of `random_pattern` to between 0.5 and 1.5, or above 0.
void make_positive(DType dtype, std::span<std::byte> values);
/// As `random_pattern`, with every bit random.
std::vector<std::byte> random_bits(DType dtype, std::int64_t count, std::size_t seed);

}  // namespace strop::detail
