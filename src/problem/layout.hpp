// Rules and arithmetic for tensors. Errors name the operation and the operand.
#pragma once

#include <string_view>

#include "strop/tensor.hpp"

namespace strop::detail {

struct Role {
  std::string_view operation;
  std::string_view name;
};

/// Checks a tensor and makes its strides explicit.
Tensor validated_of_any_type(Role role, Tensor tensor);
/// The same for one that must be f32, f16 or bf16.
Tensor validated(Role role, Tensor tensor);
/// Refuses a type that is none of those, and no integer or boolean that elementwise steps know.
void require_elementwise_type(Role role, DType dtype);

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

/// The footprint of a plain buffer.
inline Footprint reach_of(std::size_t bytes) { return {0, static_cast<std::int64_t>(bytes)}; }

/// Whether two footprints share a byte. One at a null address has none.
inline bool intersect(const void* first, Footprint first_reach, const void* second, Footprint second_reach) {
  const std::int64_t distance = reinterpret_cast<std::intptr_t>(second) - reinterpret_cast<std::intptr_t>(first);
  if (first == nullptr || second == nullptr) return false;
  return first_reach.bytes() != 0 && second_reach.bytes() != 0 && first_reach.begin < distance + second_reach.end &&
         distance + second_reach.begin < first_reach.end;
}

/// The bytes that a tensor touches, taken modulo `period`, as an interval that may wrap around.
Footprint folded(const Tensor& tensor, const void* data, std::int64_t period);

/// Whether two tensors whose footprints intersect can still be shown to share no byte, as two slices of a
/// concatenation do. Both are a problem's, and not empty.
bool interleaved(const Tensor& first, const void* first_data, const Tensor& second, const void* second_data);

}  // namespace strop::detail
