#include "problem/layout.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "problem/fail.hpp"
#include "strop/names.hpp"

namespace strop::detail {
namespace {

/// Sizes stay this far below 2^63, so that kernels can round them up and add them without a check.
constexpr double largest_size = 0x1p60;

bool is_empty(const Tensor& tensor) { return std::ranges::find(tensor.shape, 0) != tensor.shape.end(); }

}  // namespace

Tensor validated(Role role, Tensor tensor) {
  if (!is_compute_type(tensor.dtype)) {
    reject("{}: {} has type {}, but must be f32, f16 or bf16", role.operation, role.name, name_of(tensor.dtype));
  }
  return validated_of_any_type(role, std::move(tensor));
}

Tensor validated_of_any_type(Role role, Tensor tensor) {
  const auto [operation, name] = role;
  if (size_of(tensor.dtype) == 0) {
    reject("{}: {} has type {}, which names none", operation, name, static_cast<int>(tensor.dtype));
  }
  if (tensor.shape.size() > max_rank) {
    reject("{}: {} has {} dimensions, but at most {} are allowed", operation, name, tensor.shape.size(), max_rank);
  }
  const int element = size_of(tensor.dtype);
  if (tensor.alignment < element || !std::has_single_bit(static_cast<unsigned>(tensor.alignment))) {
    reject("{}: {} has alignment {}, but needs a power of two of at least its element's {} bytes", operation, name,
           tensor.alignment, element);
  }
  double bytes = element;
  for (const std::int64_t size : tensor.shape) {
    if (size < 0) reject("{}: {} has shape {}, but sizes cannot be negative", operation, name, tensor.shape);
    bytes *= static_cast<double>(std::max<std::int64_t>(size, 1));
  }
  if (bytes > largest_size) {
    reject("{}: {} has shape {}, whose size overflows 64-bit addressing", operation, name, tensor.shape);
  }
  if (tensor.strides.empty()) tensor.strides = row_major(tensor.dtype, tensor.shape).strides;
  if (tensor.strides.size() != tensor.shape.size()) {
    reject("{}: {} has {} dimensions but {} strides", operation, name, tensor.shape.size(), tensor.strides.size());
  }
  double reach = 0;
  for (std::size_t dim = 0; dim < tensor.shape.size(); ++dim) {
    if (tensor.shape[dim] < 2) continue;
    reach += static_cast<double>(tensor.shape[dim]) * std::abs(static_cast<double>(tensor.strides[dim])) * element;
  }
  if (reach > 4 * largest_size) {
    reject("{}: {} has strides {}, whose reach overflows 64-bit addressing", operation, name, tensor.strides);
  }
  return tensor;
}

void require_distinct_elements(Role role, const Tensor& tensor) {
  if (is_empty(tensor)) return;
  std::array<std::pair<std::int64_t, std::int64_t>, max_rank> dims;
  std::size_t count = 0;
  for (std::size_t dim = 0; dim < tensor.shape.size(); ++dim) {
    if (tensor.shape[dim] > 1) dims[count++] = {std::abs(tensor.strides[dim]), tensor.shape[dim]};
  }
  std::sort(dims.data(), dims.data() + count);
  std::int64_t reach = 1;
  for (std::size_t dim = 0; dim < count; ++dim) {
    const auto [stride, size] = dims[dim];
    if (stride < reach) {
      reject("{}: {} has shape {} and strides {}, but an output's elements cannot overlap", role.operation, role.name,
             tensor.shape, tensor.strides);
    }
    reach += stride * (size - 1);
  }
}

Tensor broadcast(Role role, Tensor tensor, const Dims& shape) {
  if (tensor.shape == shape) return tensor;
  Dims strides(shape.size(), 0);
  bool fits = tensor.shape.size() <= shape.size();
  for (std::size_t dim = 0; fits && dim < tensor.shape.size(); ++dim) {
    const std::size_t to = shape.size() - tensor.shape.size() + dim;
    fits = tensor.shape[dim] == shape[to] || tensor.shape[dim] == 1;
    if (tensor.shape[dim] != 1) strides[to] = tensor.strides[dim];
  }
  if (!fits) {
    reject("{}: {} has shape {}, which does not broadcast to {}", role.operation, role.name, tensor.shape, shape);
  }
  tensor.shape = shape;
  tensor.strides = std::move(strides);
  return validated_of_any_type(role, std::move(tensor));
}

void require_elementwise_type(Role role, DType dtype) {
  if (is_compute_type(dtype) || is_integer_type(dtype)) return;
  reject("{}: {} has type {}, but must be f32, f16, bf16, bool or an integer that i64 holds", role.operation, role.name,
         name_of(dtype));
}

void canonicalize(Tensor& tensor) {
  const bool empty = is_empty(tensor);
  for (std::size_t dim = 0; dim < tensor.shape.size(); ++dim) {
    if (empty || tensor.shape[dim] == 1) tensor.strides[dim] = 0;
  }
  tensor.alignment = std::min(tensor.alignment, full_alignment);
}

double distinct_bytes(const Tensor& tensor) {
  double bytes = size_of(tensor.dtype);
  for (std::size_t dim = 0; dim < tensor.shape.size(); ++dim) {
    if (tensor.strides[dim] != 0 || tensor.shape[dim] == 0) bytes *= static_cast<double>(tensor.shape[dim]);
  }
  return std::min(bytes, static_cast<double>(footprint(tensor).bytes()));
}

bool has_order(const Tensor& tensor, const Dims& order) {
  std::int64_t outer = std::numeric_limits<std::int64_t>::max();
  for (const std::int64_t dim : order) {
    const std::int64_t stride = std::abs(tensor.strides[dim]);
    if (stride > outer) return false;
    if (stride != 0) outer = stride;
  }
  return true;
}

Footprint folded(const Tensor& tensor, const void* data, std::int64_t period) {
  const std::int64_t element = size_of(tensor.dtype);
  Footprint reach{0, element};
  for (std::size_t dim = 0; dim < tensor.shape.size(); ++dim) {
    const std::int64_t step = tensor.strides[dim] * element;
    if (step % period != 0) (step < 0 ? reach.begin : reach.end) += (tensor.shape[dim] - 1) * step;
  }
  const std::int64_t begin = (reinterpret_cast<std::intptr_t>(data) + reach.begin) % period;
  return {begin, begin + reach.bytes()};
}

bool interleaved(const Tensor& first, const void* first_data, const Tensor& second, const void* second_data) {
  return std::ranges::any_of(first.strides, [&](std::int64_t stride) {
    const std::int64_t period = std::abs(stride) * size_of(first.dtype);
    if (period == 0) return false;
    Footprint low = folded(first, first_data, period);
    Footprint high = folded(second, second_data, period);
    if (high.begin < low.begin) std::swap(low, high);
    return low.end <= high.begin && high.end <= low.begin + period;
  });
}

}  // namespace strop::detail
