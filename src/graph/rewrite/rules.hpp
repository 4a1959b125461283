// What turns a graph into one that computes the same in fewer or cheaper steps. Each rule is a pass of its own.
#pragma once

#include "graph/judge.hpp"
#include "graph/rewrite/rewriting.hpp"

namespace strop::detail {

/// The graph that is scheduled. Its inputs and outputs are the same. Without a judge, it only loses its composite
/// nodes.
GraphData rewritten(const GraphData& graph, Judge* judge);

// In the order in which they apply.

/// Norms, softmax, GELU and SiLU that are spelt out in small steps.
void recognise_layers(Rewriting& graph, Judge& judge);
/// A softmax between two products.
void recognise_attention(Rewriting& graph, Judge& judge);
/// Attention reads heads of keys and values in place of their repeated copies.
void share_repeated_heads(Rewriting& graph, Judge& judge);
/// A mask that only hides keys becomes booleans, and one that is read many times has its keys side by side.
void simplify_masks(Rewriting& graph, Judge& judge);
void expand_composites(Rewriting& graph);
/// A norm between two reshapes that make it a group norm.
void recognise_group_norms(Rewriting& graph, Judge& judge);
/// A rotary embedding reads the other half of each head through a flip, and so is one kernel.
void fuse_rotations(Rewriting& graph, Judge& judge);
/// A run of reshapes and transposes needs one copy at most, and none if its end is a view of its start.
void shorten_views(Rewriting& graph, Judge& judge);
/// Moves elementwise nodes before the reshapes and transposes that part them from the kernel which they could join.
void hoist_over_views(Rewriting& graph, Judge& judge);
void fold_padding(Rewriting& graph, Judge& judge);
/// Keeps images channels-last from one convolution to the next.
void choose_layouts(Rewriting& graph, Judge& judge);
/// A convolution of an upsampled image is a transposed convolution of the small one, with fewer taps for each output.
void fold_upsampling(Rewriting& graph, Judge& judge);
/// A convolution multiplies its input by a factor for each image and channel as it loads it.
void fold_input_scales(Rewriting& graph, Judge& judge);
/// `activation(x @ gate) * (x @ value)` becomes one product.
void fuse_gates(Rewriting& graph, Judge& judge);
/// Products of one input become one, whose result is sliced.
void join_siblings(Rewriting& graph, Judge& judge);
/// Constant weights of integers are copied, once, so that their depth is contiguous.
void turn_integer_weights(Rewriting& graph, Judge& judge);

}  // namespace strop::detail
