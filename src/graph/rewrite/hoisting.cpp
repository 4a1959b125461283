// `gelu(reshape(matmul))` becomes `reshape(gelu(matmul))`. A node's other operands take the same views backwards.
#include "graph/elementwise.hpp"
#include "graph/rewrite/rules.hpp"
#include "graph/view.hpp"
#include "problem/layout.hpp"

namespace strop::detail {
namespace {

/// A node as some views of a tensor that a kernel writes.
struct Viewed {
  std::size_t source;              ///< The kernel's node, or a hoisted one.
  std::vector<std::size_t> views;  ///< From the source on.
  bool hoisted = false;
};

class Hoister : public std::enable_shared_from_this<Hoister> {
 public:
  explicit Hoister(Rewriting& graph) : graph_(graph) {}

  void hoist() {
    for (const std::size_t index : graph_.needed()) {
      const GraphNode& node = graph_[index];
      if (graph_.is_constant(index)) continue;
      if (node.is("reshape") || node.is("transpose")) follow(index);
      if (node.kind() == NodeKind::elementwise && !node.is("batch_norm")) consider(index);
    }
  }

 private:
  static constexpr std::size_t most_views = 4;

  void follow(std::size_t view) {
    const std::size_t operand = graph_.operand(view);
    const GraphNode& source = graph_[operand];
    if (graph_[view].output || !graph_.is_private(operand)) return;
    const bool takes_steps = source.kind() == NodeKind::elementwise ||
                             (source.type->schema != nullptr && source.type->schema->attribute("program") != nullptr);
    const auto earlier = viewed_.find(operand);
    if (earlier == viewed_.end() && !takes_steps) return;
    Viewed own = earlier != viewed_.end() ? earlier->second : Viewed{operand, {}};
    own.views.push_back(view);
    if (own.views.size() <= most_views) viewed_[view] = std::move(own);
  }

  /// The node that undoes a view.
  GraphNode inverse(std::size_t view, std::size_t operand) const {
    const Dims& shape = graph_.tensor(graph_.operand(view)).shape;
    if (graph_[view].is("reshape")) return draft("reshape", {operand}, {{"shape", shape}});
    const Dims order = graph_[view].settings.integers("order");
    Dims back(order.size());
    for (std::int64_t dim = 0; const std::int64_t from : order)
      back[from < 0 ? from + std::ssize(order) : from] = dim++;
    return draft("transpose", {operand}, {{"order", back}});
  }

  /// Whether a tensor can take these views backwards without a copy.
  bool can_undo(Tensor tensor, const std::vector<std::size_t>& views) const {
    tensor = broadcast({}, std::move(tensor), graph_.tensor(views.back()).shape);
    return std::all_of(views.rbegin(), views.rend(), [&](std::size_t view) {
      const std::optional<Window> window = view_of(inverse(view, 0), tensor);
      if (window) tensor = window->tensor;
      return window.has_value();
    });
  }

  /// Null unless the operand is seen through the same views.
  const Viewed* alike(std::size_t operand, const std::vector<std::size_t>& views) const {
    const auto same = [&](std::size_t one, std::size_t other) {
      return graph_[one].type == graph_[other].type && graph_.tensor(one).shape == graph_.tensor(other).shape &&
             graph_.tensor(graph_.operand(one)).shape == graph_.tensor(graph_.operand(other)).shape &&
             graph_[one].settings.integers("order") == graph_[other].settings.integers("order");
    };
    const auto found = viewed_.find(operand);
    return found != viewed_.end() && std::ranges::equal(found->second.views, views, same) ? &found->second : nullptr;
  }

  void consider(std::size_t index) {
    const GraphNode& node = graph_[index];
    std::vector<std::size_t> operands = tensor_operands(node, graph_.nodes());
    std::ranges::sort(operands, std::greater());
    const auto can_flow = [&](std::size_t operand) {
      const auto is_elementwise = [&](std::size_t reader) { return graph_[reader].kind() == NodeKind::elementwise; };
      return viewed_.contains(operand) && graph_.tensor(operand).shape == node.tensor.shape &&
             graph_.readers(operand).size() <= plugin::Program::most_given &&
             std::ranges::all_of(graph_.readers(operand), is_elementwise);
    };
    const auto flow = std::ranges::find_if(operands, can_flow);
    if (flow == operands.end()) return;
    const std::vector<std::size_t> views = viewed_.at(*flow).views;
    const auto fits = [&](std::size_t operand) {
      return alike(operand, views) != nullptr || can_undo(graph_.tensor(operand), views);
    };
    if (!std::ranges::all_of(operands, fits) || (node.output && !can_undo(node.tensor, views))) return;

    std::vector<std::optional<Viewed>> sources;
    for (const std::size_t operand : node.operands) {
      const Viewed* source = alike(operand, views);
      sources.push_back(source != nullptr ? std::optional(*source) : std::nullopt);
    }
    graph_.replace(index, [self = shared_from_this(), index, views, sources](GraphWriter& to) {
      return self->hoisted(to, index, views, sources);
    });
    if (!node.output) viewed_[index] = {index, views, true};
  }

  GraphNode hoisted(GraphWriter& to, std::size_t index, const std::vector<std::size_t>& views,
                    const std::vector<std::optional<Viewed>>& sources) {
    const GraphNode& old = graph_[index];
    GraphNode node = to.copy(index);
    for (std::size_t at = 0; at < sources.size(); ++at) {
      std::size_t& operand = node.operands[at];
      if (sources[at]) {
        operand = sources[at]->hoisted ? places_.at(sources[at]->source) : to(sources[at]->source);
      } else if (!graph_[old.operands[at]].number()) {
        if (to.tensor(operand).shape != old.tensor.shape)
          operand = to.add("expand", {operand}, {{"shape", old.tensor.shape}});
        for (std::size_t left = views.size(); left > 0; --left) operand = to.add(inverse(views[left - 1], operand));
      }
    }
    node.declared = {};
    node.stands_for = old.names();
    std::size_t place = places_[index] = to.add(node, old.tensor.dtype);
    for (const std::size_t view : views) {
      node = graph_[view];
      node.operands = {place};
      node.declared = {};
      node.stands_for.emplace();
      if (view != views.back()) place = to.add(node);
    }
    return node;
  }

  Rewriting& graph_;
  std::map<std::size_t, Viewed> viewed_;
  std::map<std::size_t, std::size_t> places_;  ///< Of the hoisted nodes, in the new graph.
};

}  // namespace

void hoist_over_views(Rewriting& graph, Judge& /*judge*/) { std::make_shared<Hoister>(graph)->hoist(); }

}  // namespace strop::detail
