// The order of a tensor's dimensions in memory, and how several become one.
#pragma once

#include <optional>
#include <span>

#include "problem/layout.hpp"
#include "strop/problem.hpp"

namespace strop::detail {

/// A bit for each dimension.
using AxisSet = unsigned;

constexpr AxisSet only_axis(std::size_t axis) { return 1U << axis; }

/// A negative axis counts from the end.
std::size_t axis_in(Role role, const Dims& shape, std::int64_t axis);

/// Leaves out the others.
Tensor dimensions_of(Tensor tensor, AxisSet axes);

/// Appends the dimensions of `inner`.
Tensor followed_by(Tensor outer, const Tensor& inner);

/// The dimensions, outermost first. Those with a stride of 0 say nothing of the order, and keep their place.
std::vector<std::size_t> memory_order(const Tensor& tensor);

/// Of the type of `model`, and of a shape with as many dimensions.
Tensor packed_in_order_of(const Tensor& model, Dims shape);

/// By NumPy's rule. Nothing if they do not broadcast.
std::optional<Dims> common_shape(Dims shape, const Dims& other);

/// Gives the inputs their common shape. The result has it too, packed in the order of the largest.
Tensor broadcast_together(std::string_view operation, std::span<Operand> inputs);

/// Gives operands of one shape the fewest dimensions, but at least one, in the order in memory of the last operand.
void join_dimensions(std::span<Operand> operands);

}  // namespace strop::detail
