// The host side of device/nest.hpp.
#pragma once

#include "gpu/device/nest.hpp"
#include "gpu/runtime/family.hpp"

namespace strop::gpu {

static_assert(nest_rank == max_rank);

/// Over the dimensions from `begin` up to, but without, `end`, the last of which it takes `vector` at a time. Any
/// tensor but the first may be null.
template <std::size_t count>
Nest<count> nest_of(const std::array<const Operand*, count>& tensors, std::size_t begin, std::size_t end,
                    int vector = 1) {
  Nest<count> nest{};
  nest.total = count_of(*tensors[0], begin, end) / vector;
  for (std::size_t dim = end; dim-- > begin; ++nest.rank, vector = 1) {
    nest.sizes[nest.rank] = std::max<i64>(tensors[0]->shape[dim] / vector, 1);
    nest.divisors[nest.rank] = Divisor(nest.sizes[nest.rank]);
    std::ranges::transform(tensors, nest.strides[nest.rank],
                           [&](const Operand* each) { return each != nullptr ? each->strides[dim] * vector : 0; });
  }
  nest.rank = std::max(nest.rank, 1);
  return nest;
}

/// The most neighbours along `dim`, up to `most`, that one access can move.
inline int vector_along(const Tensor& tensor, std::size_t dim, int most) {
  Dims multiples = tensor.strides;
  multiples[dim] = tensor.shape[dim];
  return tensor.strides[dim] == 1 ? vector_width(tensor, most, multiples) : 1;
}

}  // namespace strop::gpu
