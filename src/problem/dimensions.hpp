// The order of a tensor's dimensions in memory, and how several become one.
#pragma once

#include <span>

#include "strop/problem.hpp"

namespace strop::detail {

/// The dimensions, outermost first. Those with a stride of 0 say nothing of the order, and keep their place.
std::vector<std::size_t> memory_order(const Tensor& tensor);

/// Of the type of `model`, and of a shape with as many dimensions.
Tensor packed_in_order_of(const Tensor& model, Dims shape);

/// Gives operands of one shape the fewest dimensions, but at least one, in the order in memory of the last operand.
void join_dimensions(std::span<Operand> operands);

}  // namespace strop::detail
