#include "strop/tensor.hpp"

#include <algorithm>
#include <numeric>

#include "problem/fail.hpp"

namespace strop {
namespace {

/// Packs the dimensions in the order that `dimension(0)`, `dimension(1)`... gives, innermost first.
template <class Order>
Tensor packed(DType dtype, Dims shape, Order dimension) {
  Dims strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t position = 0; position < shape.size(); ++position) {
    strides[dimension(position)] = stride;
    if (__builtin_mul_overflow(stride, std::max<std::int64_t>(shape[dimension(position)], 1), &stride)) {
      detail::reject("a tensor of shape {} has more elements than 64 bits can count", shape);
    }
  }
  return {dtype, std::move(shape), std::move(strides)};
}

}  // namespace

Tensor row_major(DType dtype, Dims shape) {
  const std::size_t last = shape.size() - 1;
  return packed(dtype, std::move(shape), [last](std::size_t position) { return last - position; });
}

Tensor column_major(DType dtype, Dims shape) {
  if (shape.size() < 2) return row_major(dtype, std::move(shape));
  const std::size_t last = shape.size() - 1;
  return packed(dtype, std::move(shape),
                [last](std::size_t position) { return last - (position < 2 ? 1 - position : position); });
}

Tensor channels_last(DType dtype, Dims shape) {
  if (shape.size() < 3) return row_major(dtype, std::move(shape));
  const std::size_t rank = shape.size();
  return packed(dtype, std::move(shape), [rank](std::size_t position) -> std::size_t {
    if (position == 0) return 1;
    return position == rank - 1 ? 0 : rank - position;
  });
}

std::int64_t element_count(const Tensor& tensor) {
  if (std::ranges::any_of(tensor.shape, [](std::int64_t size) { return size < 0; })) {
    detail::reject("a tensor has shape {}, but sizes cannot be negative", tensor.shape);
  }
  if (std::ranges::find(tensor.shape, 0) != tensor.shape.end()) return 0;
  std::int64_t count = 1;
  for (const std::int64_t size : tensor.shape) {
    if (__builtin_mul_overflow(count, size, &count)) {
      detail::reject("a tensor of shape {} has more elements than 64 bits can count", tensor.shape);
    }
  }
  return count;
}

Footprint footprint(const Tensor& tensor) {
  const std::int64_t count = element_count(tensor);
  if (!tensor.strides.empty() && tensor.strides.size() != tensor.shape.size()) {
    detail::reject("a tensor has {} dimensions but {} strides", tensor.shape.size(), tensor.strides.size());
  }
  if (count == 0) return {};
  // The sizes less one add up to less than their product, so 128 bits hold these sums.
  __int128 begin = 0;
  __int128 end = tensor.strides.empty() ? count : 1;
  for (std::size_t dim = 0; dim < tensor.strides.size(); ++dim) {
    (tensor.strides[dim] < 0 ? begin : end) += static_cast<__int128>(tensor.shape[dim] - 1) * tensor.strides[dim];
  }
  const int element = size_of(tensor.dtype);
  if (std::int64_t bytes = 0; __builtin_mul_overflow(end - begin, element, &bytes)) {
    detail::reject("a tensor of shape {} and strides {} overflows 64-bit addressing", tensor.shape, tensor.strides);
  }
  return {static_cast<std::int64_t>(begin * element), static_cast<std::int64_t>(end * element)};
}

}  // namespace strop
