// Products that share their input. Their weights are constant, so `prepare` can lay them side by side.
#include "graph/rewrite/rules.hpp"
#include "graph/view.hpp"
#include "problem/dimensions.hpp"
#include "problem/fail.hpp"
#include "strop/names.hpp"

namespace strop::detail {
namespace {

/// Some columns of `a @ weights + bias`.
struct Projection {
  std::size_t matmul;
  std::optional<std::size_t> bias;
  std::int64_t begin, count;
  std::vector<std::size_t> nodes;  ///< The last gives it.
};

class Projections {
 public:
  explicit Projections(const Rewriting& graph) : graph_(graph), originals_(graph.nodes().size()) {
    std::map<std::tuple<std::size_t, Dims, Dims, Dims>, std::size_t> views;
    for (const std::size_t index : graph.needed()) {
      originals_[index] = index;
      const GraphNode& node = graph[index];
      if (node.output || !(node.is("reshape") || node.is("transpose"))) continue;
      const std::tuple key{originals_[node.operands[0]], node.tensor.shape, node.settings.integers("order"),
                           node.tensor.strides};
      originals_[index] = views.try_emplace(key, index).first->second;
    }
  }

  /// Equal for products of one input, even if each has a view of its own.
  auto kind_of(std::size_t matmul) const {
    return std::tuple(originals_[graph_.operand(matmul)], weights(matmul).dtype, graph_.tensor(matmul).dtype,
                      graph_[matmul].settings.flag("tf32"));
  }

  const Tensor& weights(std::size_t matmul) const { return graph_.tensor(graph_.operand(matmul, 1)); }

  bool is_linear(std::size_t index) const {
    return graph_[index].is("matmul") && weights(index).shape.size() == 2 && !graph_[index].output &&
           !graph_.is_constant(index) && element_count(weights(index)) != 0;
  }

  /// The whole product, with the constant bias that follows it.
  Projection from(std::size_t matmul) const {
    Projection whole{matmul, std::nullopt, 0, weights(matmul).shape[1], {matmul}};
    if (!graph_.is_private(matmul)) return whole;
    const std::size_t add = graph_.readers(matmul)[0];
    if (!graph_[add].is("add") || graph_[add].output || graph_.tensor(add).shape != graph_.tensor(matmul).shape ||
        graph_.tensor(add).dtype != graph_.tensor(matmul).dtype)
      return whole;
    const std::size_t bias = graph_.operand(add, graph_.operand(add) == matmul ? 1 : 0);
    const Tensor& vector = graph_.tensor(bias);
    if (!graph_.is_constant(bias) || vector.shape.empty() || vector.shape.back() != whole.count ||
        !is_real(vector.dtype) ||
        distinct_bytes(dimensions_of(vector, ~only_axis(vector.shape.size() - 1))) != size_of(vector.dtype))
      return whole;
    whole.bias = bias;
    whole.nodes.push_back(add);
    return whole;
  }

  /// The projection that a node gives, if nothing else needs it: a whole product, or one of its two halves.
  std::optional<Projection> behind(std::size_t index) const {
    if (!graph_.is_private(index) || graph_.tensor(index).shape.empty()) return std::nullopt;
    const std::int64_t count = graph_.tensor(index).shape.back();
    std::int64_t begin = 0;
    std::int64_t columns = count;
    if (graph_[index].is("slice")) {
      const std::size_t whole = graph_.operand(index);
      columns = 2 * count;
      Dims shape = graph_.tensor(index).shape;
      shape.back() = columns;
      if (graph_.tensor(whole).shape != shape || graph_.readers(whole).size() != 2 || graph_[whole].output ||
          graph_[index].settings.integer("step", 1) != 1)
        return std::nullopt;
      begin = view_of(graph_[index], row_major(f32, shape))->offset;
      index = whole;
    }
    for (; graph_[index].is("reshape") && graph_.is_private(graph_.operand(index));) index = graph_.operand(index);
    const std::vector<std::size_t>& operands = graph_[index].operands;
    const auto product = std::ranges::find_if(operands, [&](std::size_t each) { return is_linear(each); });
    const std::size_t matmul = graph_[index].is("add") && product != operands.end() ? *product : index;
    if (!is_linear(matmul)) return std::nullopt;
    Projection part = from(matmul);
    if (part.nodes.back() != index || part.count != columns) return std::nullopt;
    part.begin = begin, part.count = count;
    return part;
  }

  /// A product of `a` by so many columns, which are contiguous along the depth.
  Description joined(std::size_t matmul, std::int64_t columns) const {
    Description product = graph_.problem(matmul);
    std::erase_if(product.operands, [](const Operand& each) { return each.name == "d"; });
    set_operand(product, "b", constant(column_major(weights(matmul).dtype, {weights(matmul).shape[0], columns})));
    return product;
  }

  std::size_t weights_of(GraphWriter& to, const Projection& part) const {
    return to.add(draft_slice(to(graph_.operand(part.matmul, 1)), 1, part.begin, part.count));
  }

  /// Zeros if it has none.
  std::size_t bias_of(GraphWriter& to, const Projection& part) const {
    if (!part.bias) {
      const std::size_t nothing = to.reshape(to.add(draft_slice(to(graph_.operand(part.matmul, 1)), 0, 0, 0)), {0});
      return to.add("pad", {nothing}, {{"before", {part.count}}, {"after", {0}}});
    }
    std::size_t vector = to(*part.bias);
    for (std::int64_t dim = 0; dim + 1 < std::ssize(graph_.tensor(*part.bias).shape); ++dim)
      vector = to.add(draft_slice(vector, dim, 0, 1));
    return to.add(draft_slice(to.reshape(vector, {-1}), 0, part.begin, part.count));
  }

 private:
  const Rewriting& graph_;
  std::vector<std::size_t> originals_;  ///< The first node that is the same view.
};

std::size_t concatenation(GraphWriter& to, std::vector<std::size_t> pieces, DType dtype, Dims strides) {
  GraphNode whole = draft("concatenate", std::move(pieces), {{"axis", {-1}}});
  whole.declared.strides = std::move(strides);
  return to.add(std::move(whole), dtype);
}

GraphNode gated_product(GraphWriter& to, const Rewriting& graph, const Projections& all, const Projection& gate,
                        const Projection& value) {
  const auto [depth, count] = std::pair(all.weights(gate.matmul).shape[0], gate.count);
  const auto in_pairs = [&, count = count](auto piece_of, Dims shape, DType dtype, Dims strides) {
    const std::size_t pairs =
        concatenation(to, {to.reshape((all.*piece_of)(to, gate), shape), to.reshape((all.*piece_of)(to, value), shape)},
                      dtype, std::move(strides));
    shape.pop_back();
    shape.back() = 2 * count;
    return to.reshape(pairs, std::move(shape));
  };
  std::vector operands{to(graph.operand(gate.matmul)), in_pairs(&Projections::weights_of, {depth, count, 1},
                                                                all.weights(gate.matmul).dtype, {1, 2 * depth, depth})};
  if (gate.bias || value.bias) operands.push_back(in_pairs(&Projections::bias_of, {count, 1}, f32, {2, 1}));
  return draft("gated_matmul", std::move(operands));
}

void fuse_gate(Rewriting& graph, Judge& judge, const std::shared_ptr<const Projections>& all, std::size_t root,
               std::size_t side) {
  const std::size_t activation = graph.operand(root, side);
  const std::string function(graph[activation].type->name);
  if (parse_activation(function).value_or(Activation::none) == Activation::none || !graph.is_private(activation))
    return;
  const std::optional<Projection> gate = all->behind(graph.operand(activation));
  const std::optional<Projection> value = all->behind(graph.operand(root, 1 - side));
  const Tensor& out = graph.tensor(root);
  if (!gate || !value || all->kind_of(gate->matmul) != all->kind_of(value->matmul) || !is_real(out.dtype) ||
      graph.tensor(activation).shape != out.shape || graph.tensor(graph.operand(root, 1 - side)).shape != out.shape)
    return;
  if (!graph.is_constant(graph.operand(gate->matmul, 1)) || !graph.is_constant(graph.operand(value->matmul, 1))) {
    return judge.note(
        graph[root].label(),
        graph[root].label() + ": a gate and its value become one product only if their weights are constant");
  }

  std::vector<Attribute> settings = graph[gate->matmul].settings.attributes;
  settings.insert(settings.end(), {{"gated", {1}}, {"activation", {}, function}});
  Dims shape = graph.tensor(gate->matmul).shape;
  shape.back() = gate->count;
  Description after = all->joined(gate->matmul, 2 * gate->count);
  for (const Attribute& each : settings) set_attribute(after, each);
  set_operand(after, "d", shape == out.shape ? out : row_major(out.dtype, shape));
  std::vector before{graph.problem(gate->matmul), gate->matmul == value->matmul ? Rewriting::pointwise(out, out, out)
                                                                                : graph.problem(value->matmul)};
  if (gate->matmul != value->matmul) before[1].usual = {"c"};
  if (!judge.accepts({"its gate and its value could be one product", graph[root].label(), before, {after}})) return;

  std::vector<std::size_t> absorbed{activation, root};
  for (const Projection& part : {*gate, *value}) std::ranges::copy(part.nodes, std::back_inserter(absorbed));
  graph.replace(root, [&graph, all, gate, value, settings, shape, root, activation,
                       names = graph.names(absorbed)](GraphWriter& to) {
    GraphNode product = gated_product(to, graph, *all, *gate, *value);
    product.settings.attributes = settings;
    product.settings.scalars = graph[activation].settings.scalars;
    product.stands_for = names;
    if (shape == graph.tensor(root).shape) return product;
    GraphNode view =
        draft("reshape", {to.add(std::move(product), graph.tensor(root).dtype)}, {{"shape", graph.tensor(root).shape}});
    view.stands_for.emplace();
    return view;
  });
}

std::size_t joined_product(GraphWriter& to, const Rewriting& graph, const Projections& all,
                           const std::vector<Projection>& parts) {
  std::vector<std::size_t> weights;
  std::vector<std::size_t> biases;
  std::vector<std::size_t> absorbed;
  const bool biased = std::ranges::any_of(parts, [](const Projection& part) { return part.bias.has_value(); });
  for (const Projection& part : parts) {
    weights.push_back(all.weights_of(to, part));
    if (biased) biases.push_back(all.bias_of(to, part));
    std::ranges::copy(part.nodes, std::back_inserter(absorbed));
  }
  const std::size_t first = parts[0].matmul;
  const DType dtype = graph.tensor(first).dtype;
  GraphNode product = draft("matmul",
                            {to(graph.operand(first)),
                             concatenation(to, weights, all.weights(first).dtype, {1, all.weights(first).shape[0]})},
                            graph[first].settings.attributes);
  product.stands_for = graph.names(absorbed);
  const std::size_t place = to.add(std::move(product), dtype);
  return biased ? to.add(draft("add", {place, concatenation(to, biases, f32, {1})}), dtype) : place;
}

void join(Rewriting& graph, Judge& judge, const std::shared_ptr<const Projections>& all,
          std::vector<Projection> parts) {
  std::ranges::sort(parts, {}, [](const Projection& part) { return part.nodes.back(); });
  Judge::Proposal proposal{"the products that share its input could join it", graph[parts[0].matmul].label()};
  std::int64_t columns = 0;
  for (const Projection& part : parts) {
    proposal.before.push_back(graph.problem(part.matmul));
    columns += part.count;
  }
  Description& whole = proposal.after.emplace_back(all->joined(parts[0].matmul, columns));
  Dims shape = graph.tensor(parts[0].matmul).shape;
  shape.back() = columns;
  set_operand(whole, "d", row_major(graph.tensor(parts[0].matmul).dtype, shape));
  if (!judge.accepts(proposal)) return;

  const auto place = std::make_shared<std::size_t>();
  for (std::int64_t begin = 0; const Projection& part : parts) {
    graph.replace(part.nodes.back(), [&graph, all, place, begin, count = part.count,
                                      first = begin == 0 ? parts : std::vector<Projection>()](GraphWriter& to) {
      if (!first.empty()) *place = joined_product(to, graph, *all, first);
      GraphNode slice = draft_slice(*place, -1, begin, count);
      slice.stands_for.emplace();
      return slice;
    });
    begin += part.count;
  }
}

}  // namespace

void fuse_gates(Rewriting& graph, Judge& judge) {
  const auto all = std::make_shared<const Projections>(graph);
  for (const std::size_t index : graph.needed()) {
    for (std::size_t side = 0; side < 2 && graph[index].is("multiply"); ++side)
      fuse_gate(graph, judge, all, index, side);
  }
}

void join_siblings(Rewriting& graph, Judge& judge) {
  const auto all = std::make_shared<const Projections>(graph);
  std::map<decltype(all->kind_of(0)), std::vector<std::size_t>> families;
  for (const std::size_t index : graph.needed()) {
    if (all->is_linear(index)) families[all->kind_of(index)].push_back(index);
  }
  for (const auto& [kind, products] : families) {
    if (products.size() < 2) continue;
    std::vector<Projection> parts;
    for (const std::size_t matmul : products) {
      Projection part = all->from(matmul);
      const std::vector<std::size_t>& readers = graph.readers(part.nodes.back());
      const auto is_elementwise = [&](std::size_t reader) { return graph[reader].kind() == NodeKind::elementwise; };
      const char* const obstacle = !graph.is_constant(graph.operand(matmul, 1))   ? "its weights are not constant"
                                   : std::ranges::all_of(readers, is_elementwise) ? "it has an epilogue of its own"
                                   : part.count * size_of(graph.tensor(matmul).dtype) % full_alignment != 0
                                       ? "its rows would leave theirs misaligned"
                                       : nullptr;
      if (obstacle == nullptr) parts.push_back(std::move(part));
      if (obstacle != nullptr)
        judge.note(graph[matmul].label(), fmt::format("{}: it does not join the products that share its input, as {}",
                                                      graph[matmul].label(), obstacle));
    }
    if (parts.size() > 1) join(graph, judge, all, std::move(parts));
  }
}

}  // namespace strop::detail
