// What a convolution can take over from the node before it.
#include <numeric>

#include "graph/rewrite/rules.hpp"
#include "graph/view.hpp"
#include "operations/list.hpp"
#include "problem/problem_data.hpp"

namespace strop::detail {
namespace {

/// Calls `visit` with each convolution and its x, where that is a node of this kind.
template <class Visit>
void for_each_conv_of(Rewriting& graph, std::string_view op, Visit visit) {
  for (const std::size_t conv : graph.needed()) {
    if (graph[conv].is("conv") && graph[graph.operand(conv)].is(op)) visit(conv, graph.operand(conv));
  }
}

/// With a value for each spatial dimension.
Dims setting_of(const Problem& conv, std::string_view name) { return conv.data().attribute(name)->values; }

bool is_all(const Dims& values, std::int64_t wanted) {
  return std::ranges::count(values, wanted) == std::ssize(values);
}

/// For each dimension of x.
Dims pad_amounts(const GraphNode& pad, bool after) {
  Dims amounts = pad.settings.integers(after && !pad.settings.integers("after").empty() ? "after" : "before");
  amounts.insert(amounts.begin(), pad.tensor.shape.size() - amounts.size(), 0);
  return amounts;
}

}  // namespace

void fold_padding(Rewriting& graph, Judge& judge) {
  for_each_conv_of(graph, "pad", [&](std::size_t conv, std::size_t pad) {
    const GraphNode& node = graph[pad];
    const Problem problem = make_problem(graph.problem(conv));
    std::vector<Attribute> padding;
    bool folds = (node.settings.word("mode").empty() || node.settings.word("mode") == "constant") &&
                 node.scalar(node.type->scalars[0]) == 0;
    for (const bool after : {false, true}) {
      const Dims added = pad_amounts(node, after);
      const char* const name = after ? "padding_after" : "padding";
      Dims& sum = padding.emplace_back(Attribute{name, setting_of(problem, name)}).values;
      std::transform(sum.begin(), sum.end(), added.begin() + 2, sum.begin(), std::plus());
      folds &= added[0] == 0 && added[1] == 0 && std::ranges::min(added) == 0;
    }
    if (!folds) return judge.note(node.label(), node.label() + ": only zeros around an image fold into a convolution");
    const auto edit = [&graph, conv, pad, padding](GraphWriter& to) {
      GraphNode folded = to.copy(conv);
      folded.operands[0] = to(graph.operand(pad));
      folded.stands_for.reset();
      for (const Attribute& each : padding) set_attribute(folded.settings, each);
      return folded;
    };
    graph.replace(conv, edit, {pad});
  });
}

// Output o of the convolution reads pixel i of the small image through f neighbouring taps of its filter. So the new
// filter is the old one summed over windows of f, and reversed.
void fold_upsampling(Rewriting& graph, Judge& judge) {
  for_each_conv_of(graph, "resize", [&](std::size_t conv, std::size_t resize) {
    const std::size_t x = graph.operand(resize);
    const std::size_t w = graph.operand(conv, 1);
    const Dims factors = repeats_of(graph[resize], graph.tensor(x));
    if (factors.empty() || !graph.is_private(resize) || graph.tensor(x).dtype != graph.tensor(resize).dtype) return;
    const Description before = graph.problem(conv);
    const Problem problem = make_problem(before);
    Dims shape = graph.tensor(w).shape;
    std::vector<Attribute> settings{{"stride", factors}};
    for (const char* name : {"padding", "padding_after"}) {
      Dims& cut = settings.emplace_back(Attribute{name, setting_of(problem, name)}).values;
      std::transform(cut.begin(), cut.end(), shape.begin() + 2, cut.begin(),
                     [](std::int64_t own, std::int64_t taps) { return taps - 1 - own; });
    }
    if (!is_all(setting_of(problem, "stride"), 1) || !is_all(setting_of(problem, "dilation"), 1) ||
        before.integer("groups", 1) != 1 ||
        std::min(std::ranges::min(settings[1].values), std::ranges::min(settings[2].values)) < 0 ||
        problem.flops() == 0) {
      return judge.note(
          graph[resize].label(),
          graph[resize].label() + ": upsampling folds only into a convolution with no stride, dilation or groups");
    }

    Dims overhang = factors;
    for (std::size_t dim = 0; dim < factors.size(); ++dim) shape[dim + 2] += --overhang[dim];
    std::swap(shape[0], shape[1]);
    Tensor summed = channels_last(graph.tensor(w).dtype, shape);
    std::vector<Description> after(graph.is_constant(w) ? 0 : 2, Rewriting::pointwise(summed, summed));
    summed.constant = graph.is_constant(w);
    if (before.flag("tf32")) settings.push_back({"tf32", {1}});
    after.push_back({"conv_transpose", {{"x", graph.tensor(x)}, {"w", summed}, {"y", graph.tensor(conv)}}, settings});
    if (!judge.accepts({"it could ride on the convolution after it",
                        graph[resize].label(),
                        {graph.problem(resize), before},
                        after}))
      return;

    const auto edit = [=](GraphWriter& to) {
      Dims order(shape.size());
      std::iota(order.begin(), order.end(), 0);
      std::swap(order[0], order[1]);
      const std::size_t means = to.add(draft("pool", {to(w)},
                                             {{"function", {}, "average"},
                                              {"window", factors},
                                              {"stride", {1}},
                                              {"padding", overhang},
                                              {"count_padding", {1}}}),
                                       f32);
      const std::size_t turned = to.add("flip", {to.add("transpose", {means}, {{"order", order}})},
                                        {{"axes", Dims(order.begin() + 2, order.end())}});
      GraphNode sums = draft("multiply", {turned, to.number(static_cast<float>(element_count({f32, factors})))});
      sums.declared.layout = Layout::channels_last;
      return draft("conv_transpose", {to(x), to.add(std::move(sums), summed.dtype)}, settings);
    };
    graph.replace(conv, edit, {resize});
  });
}

void fold_input_scales(Rewriting& graph, Judge& judge) {
  for_each_conv_of(graph, "multiply", [&](std::size_t conv, std::size_t product) {
    const Tensor& scaled = graph.tensor(product);
    Dims per_channel(scaled.shape.size(), 1);
    std::copy_n(scaled.shape.begin(), 2, per_channel.begin());
    const bool leads = graph.tensor(graph.operand(product)).shape == per_channel;
    const std::size_t x = graph.operand(product, leads ? 1 : 0);
    const std::size_t scale = graph.operand(product, leads ? 0 : 1);
    // Where the product is all that reads x, the kernel that writes x takes it.
    const bool joins_writer = graph.is_private(x) && graph[x].kind() != NodeKind::input;
    if (!graph.is_private(product) || joins_writer || graph.tensor(scale).shape != per_channel ||
        graph.tensor(x).shape != scaled.shape || per_channel == scaled.shape || graph.tensor(x).dtype != scaled.dtype ||
        graph.tensor(scale).dtype != scaled.dtype)
      return;
    per_channel.resize(2);
    Description after = graph.problem(conv);
    const Dims& strides = graph.tensor(scale).strides;
    set_operand(after, "x", {scaled.dtype, scaled.shape, graph.tensor(x).strides, graph.tensor(x).alignment});
    set_operand(after, "x_scale", {scaled.dtype, per_channel, {strides[0], strides[1]}, graph.tensor(scale).alignment});
    if (!judge.accepts({"it could ride on the convolution after it",
                        graph[product].label(),
                        {Rewriting::pointwise(scaled, graph.tensor(x), graph.tensor(scale)), graph.problem(conv)},
                        {after},
                        false}))
      return;
    const auto edit = [&graph, conv, x, scale, per_channel](GraphWriter& to) {
      return draft("scaled_conv", {to(x), to(graph.operand(conv, 1)), to.reshape(to(scale), per_channel)},
                   graph[conv].settings.attributes);
    };
    graph.replace(conv, edit, {product});
  });
}

}  // namespace strop::detail
