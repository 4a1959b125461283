#include "graph/composite.hpp"
#include "graph/rewrite/rules.hpp"

namespace strop::detail {
namespace {

GraphNode expanded_roll(GraphWriter& to, const GraphNode& roll) {
  const Dims before = shifts_of(roll, roll.tensor.shape);
  Dims after(before.size());
  std::ranges::transform(before, after.begin(), std::negate());
  const DType dtype = to.tensor(to(roll.operands[0])).dtype;
  GraphNode pad = draft("pad", {to(roll.operands[0])}, {{"mode", {}, "wrap"}, {"before", before}, {"after", after}});
  return dtype == roll.tensor.dtype ? pad : draft("none", {to.add(std::move(pad))});
}

GraphNode expanded_triangle(GraphWriter& to, const GraphNode& triangle) {
  const std::int64_t rows = triangle.tensor.shape.end()[-2];
  const std::int64_t columns = triangle.tensor.shape.back();
  const std::int64_t diagonal = std::clamp(triangle.settings.integer("diagonal", 0), -rows, columns);
  const std::int64_t least = std::min<std::int64_t>(diagonal, 0);
  const std::size_t counted =
      to.add("range", {}, {{"count", {std::max(rows + diagonal, columns) - least}}, {"start", {least}}});
  const std::size_t limits = to.reshape(to.add(draft_slice(counted, 0, diagonal - least, rows)), {rows, 1});
  GraphNode kept = draft(triangle.settings.flag("upper") ? "greater_equal" : "less_equal",
                         {to.add(draft_slice(counted, 0, -least, columns)), limits});
  if (triangle.operands.empty()) return kept;
  return draft("select", {to.add(std::move(kept)), to(triangle.operands[0]), to.number(0)});
}

}  // namespace

void expand_composites(Rewriting& graph) {
  for (const std::size_t index : graph.needed()) {
    const GraphNode& node = graph[index];
    if (node.kind() != NodeKind::composite) continue;
    graph.replace(index,
                  [&node](GraphWriter& to) { return (node.is("roll") ? expanded_roll : expanded_triangle)(to, node); });
  }
}

}  // namespace strop::detail
