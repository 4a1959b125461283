// Rules and arithmetic for tensors. Errors name the operation and the operand.
#pragma once

#include <string_view>

#include "strop/tensor.hpp"

namespace strop::detail {

struct Role {
  std::string_view operation;
  std::string_view name;
};

/// Checks a floating-point tensor and makes its strides explicit.
Tensor validated(Role role, Tensor tensor);

/// Refuses an output in which two elements could share an address.
void require_distinct_elements(Role role, const Tensor& tensor);

/// Gives `tensor` this shape by NumPy's rule, with a stride of 0 wherever it repeats.
Tensor broadcast(Role role, Tensor tensor, const Dims& shape);

/// Forgets what cannot affect a result, so that equal problems have equal keys.
void canonicalize(Tensor& tensor);

/// The bytes of the elements that differ in address.
double distinct_bytes(const Tensor& tensor);

/// Whether the dimensions that are longer than 1 lie in memory in this order, outermost first.
bool has_order(const Tensor& tensor, const Dims& order);

/// Whether two tensors whose footprints intersect can still be shown to share no byte, as two slices of a
/// concatenation do. Both are a problem's, and not empty.
bool interleaved(const Tensor& first, const void* first_data, const Tensor& second, const void* second_data);

}  // namespace strop::detail
