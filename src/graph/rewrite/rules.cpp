#include "graph/rewrite/rules.hpp"

namespace strop::detail {

GraphData rewritten(const GraphData& graph, Judge* judge) {
  std::optional<GraphData> current;
  std::optional<Rewriting> pass;
  const auto apply = [&](auto rule) {
    if (!pass) pass.emplace(current ? *current : graph);
    rule(*pass);
    if (std::optional<GraphData> next = pass->finish()) pass.reset(), current = std::move(next);
  };
  const auto apply_all = [&](std::initializer_list<void (*)(Rewriting&, Judge&)> rules) {
    for (const auto rule : rules) {
      if (judge != nullptr) apply([&](Rewriting& each) { rule(each, *judge); });
    }
  };
  apply_all({recognise_layers, recognise_attention, share_repeated_heads, simplify_masks});
  apply(expand_composites);
  apply_all({recognise_group_norms, fuse_rotations, shorten_views, hoist_over_views, fold_padding, choose_layouts,
             fold_upsampling, fold_input_scales, fuse_gates, join_siblings, turn_integer_weights});
  return current ? *std::move(current) : GraphData(graph);
}

}  // namespace strop::detail
