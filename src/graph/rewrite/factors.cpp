// The kernels for 8 bits read B along the depth, and a model's file may have it the other way round.
#include "graph/rewrite/rules.hpp"

namespace strop::detail {

void turn_integer_weights(Rewriting& graph, Judge& /*judge*/) {
  for (const std::size_t index : graph.needed()) {
    if (!graph[index].is("scaled_matmul")) continue;
    const std::size_t b = graph.operand(index, 1);
    const Tensor& weights = graph.tensor(b);
    if (!graph.is_constant(b) || graph.is_constant(index) || is_real(weights.dtype) || weights.shape.size() != 2 ||
        weights.strides[0] == 1 || std::ranges::min(weights.shape) <= 1)
      continue;
    graph.replace(index, [index, b](GraphWriter& to) {
      GraphNode turned = draft("none", {to(b)});
      turned.declared.layout = Layout::column_major;
      GraphNode product = to.copy(index);
      product.operands[1] = to.add(std::move(turned));
      return product;
    });
  }
}

}  // namespace strop::detail
