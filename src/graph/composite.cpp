#include "graph/composite.hpp"

#include "problem/dimensions.hpp"
#include "problem/fail.hpp"

namespace strop::detail {

Dims shifts_of(const GraphNode& roll, const Dims& shape) {
  const Dims axes = roll.settings.integers("axes");
  const Dims given = roll.settings.integers("shifts");
  if (axes.size() != given.size()) reject("it has {} shifts, but {} axes", given.size(), axes.size());
  Dims shifts(shape.size());
  for (std::size_t at = 0; at < axes.size(); ++at) {
    const std::size_t axis = axis_in({"roll", "x"}, shape, axes[at]);
    const std::int64_t size = std::max<std::int64_t>(shape[axis], 1);
    shifts[axis] = (shifts[axis] + given[at] % size + size) % size;
  }
  return shifts;
}

Tensor composite_tensor(const GraphNode& node, std::span<const GraphNode> nodes) {
  const Dims shape = node.settings.integers("shape");
  if (!node.operands.empty() && !shape.empty()) reject("it takes a tensor or a shape, but not both");
  const Role role{node.type->name, "x"};
  const Tensor x =
      node.operands.empty() ? validated_of_any_type(role, {DType::boolean, shape}) : nodes[node.operands[0]].tensor;
  require_elementwise_type(role, x.dtype);
  if (node.is("roll")) {
    shifts_of(node, x.shape);
  } else if (x.shape.size() < 2 || (node.operands.empty() && x.shape.size() > 2)) {
    reject("the shape is {}, but must be rows and columns", x.shape);
  }
  return packed_in_order_of(x, x.shape);
}

}  // namespace strop::detail
