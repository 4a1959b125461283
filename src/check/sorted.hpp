// Inputs that must be sorted, as the bytes of a one-dimensional tensor's footprint.
#pragma once

#include <optional>
#include <span>

#include "strop/tensor.hpp"

namespace strop::detail {

/// Distributed like sorted random keys from the type's whole range, so that two seeds give arrays that interleave.
std::vector<std::byte> random_sorted(const Tensor& tensor, bool descending, std::size_t seed);

/// The first index whose key belongs before its predecessor.
std::optional<std::int64_t> first_out_of_order(const Tensor& tensor, bool descending, std::span<const std::byte> bytes);

}  // namespace strop::detail
