#include "graph/rewrite/rules.hpp"

namespace strop::detail {

GraphData rewritten(const GraphData& graph, Judge* judge) {
  GraphData current = graph;
  std::optional<Rewriting> pass;
  const auto apply = [&](auto rule) {
    if (!pass) pass.emplace(current);
    rule(*pass);
    if (std::optional<GraphData> next = pass->finish()) pass.reset(), current = *std::move(next);
  };
  apply(expand_composites);
  if (judge == nullptr) return current;
  for (const auto rule : {recognise_layers, recognise_group_norms, hoist_over_views, fold_padding, choose_layouts,
                          fold_upsampling, fold_input_scales, fuse_gates, join_siblings})
    apply([&](Rewriting& each) { rule(each, *judge); });
  return current;
}

}  // namespace strop::detail
