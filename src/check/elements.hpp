// Host arrays of any type, as bytes.
#pragma once

#include <optional>
#include <span>

#include "strop/problem.hpp"

namespace strop::detail {

double load_value(DType dtype, std::span<const std::byte> bytes, std::size_t index);
/// Likewise, without rounding an integer beyond 2^53.
long double load_wide(DType dtype, std::span<const std::byte> bytes, std::size_t index);

/// Throws for a value that an integer type cannot hold.
std::vector<std::byte> encode_values(DType dtype, std::span<const double> values);
std::vector<std::byte> encode_values(DType dtype, std::span<const long double> values);

/// Values from -1 to 1, or integers from 0 to 99, which repeat to fill `count` elements.
std::vector<std::byte> random_pattern(DType dtype, std::int64_t count, std::size_t seed);
/// Likewise, for an input whose domain is `indices`, `bounded` or `ends`. Nothing for any other.
std::optional<std::vector<std::byte>> random_positions(const Problem& problem, std::string_view input, DType dtype,
                                                       std::int64_t count, std::size_t seed);
/// Likewise, for a product's 8-bit factor or its scale. Integers take their whole range.
std::optional<std::vector<std::byte>> random_quantised(const Problem& problem, std::string_view input, DType dtype,
                                                       std::int64_t count, std::size_t seed);
bool is_fp8_product(const Problem& problem);
/// Moves the values of `random_pattern` to between 0.5 and 1.5, or above 0.
void make_positive(DType dtype, std::span<std::byte> values);
/// As `random_pattern`, with every bit random.
std::vector<std::byte> random_bits(DType dtype, std::int64_t count, std::size_t seed);

}  // namespace strop::detail
