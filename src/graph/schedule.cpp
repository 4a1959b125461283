#include "graph/schedule.hpp"

#include <list>

#include "problem/fail.hpp"
#include "problem/layout.hpp"
#include "strop/pointwise.hpp"

namespace strop::detail {
namespace {

/// A slot as one operand sees it.
struct View {
  std::size_t slot;
  Tensor tensor;
};

/// What an elementwise node does to the tensor that flows through it: `activation(x * scale + bias)`.
struct Link {
  std::optional<View> scale{};
  std::optional<View> bias{};
  Activation activation = Activation::none;
  float slope = 0;
};

/// A step that may still grow: a product or a pointwise problem, and the nodes that have joined it.
struct Chain {
  const GraphNode* product = nullptr;
  View first;
  std::optional<View> second{};  ///< Of a product.
  Link link{};                   ///< A product's scale and bias are vectors.
  std::optional<View> residual{};
  bool residual_after_activation = false;
  std::optional<View> variance{};
  float epsilon = 0;
  float alpha = 1;
  std::size_t result = 0;
  std::vector<std::string> nodes{};

  bool activated() const { return link.activation != Activation::none; }
};

/// An operand as a vector, if it varies along no dimension but one, which has `after` others behind it.
std::optional<View> as_vector(const View& view, std::size_t after) {
  View vector{view.slot, view.tensor};
  vector.tensor.shape = {1};
  vector.tensor.strides = {0};
  for (std::size_t dim = 0; dim < view.tensor.shape.size(); ++dim) {
    if (view.tensor.shape[dim] == 1) continue;
    if (view.tensor.shape.size() - 1 - dim != after) return std::nullopt;
    vector.tensor.shape = {view.tensor.shape[dim]};
    vector.tensor.strides = {view.tensor.strides[dim]};
  }
  return vector;
}

std::optional<Tensor> tensor_of(const std::optional<View>& view) {
  return view ? std::optional(view->tensor) : std::nullopt;
}

class Scheduler {
 public:
  Scheduler(const GraphData& graph, Fusion fusion)
      : nodes_(graph.nodes()), tf32_(graph.options().tf32), fusion_(fusion), readers_(nodes_.size()) {}

  Schedule schedule() && {
    for (const GraphNode& node : nodes_) add_slot(node);
    for (std::size_t index = nodes_.size(); index-- > 0;) {
      if (!is_needed(index)) continue;
      for (const std::size_t operand : nodes_[index].operands) ++readers_[operand];
    }
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      if (is_needed(index) && nodes_[index].kind != NodeKind::input) lower(index);
    }
    if (chains_.empty()) reject("graph: it has no output");
    for (const Chain& chain : chains_) add_step(chain);
    return std::move(schedule_);
  }

 private:
  bool is_needed(std::size_t index) const { return nodes_[index].output || readers_[index] != 0; }
  bool is_constant(std::size_t slot) const { return schedule_.slots[slot].tensor.constant; }

  /// Only a product's weights are constant in its problem, which so has the key that it would have outside a graph.
  View view(std::size_t slot) const {
    View whole{slot, schedule_.slots[slot].tensor};
    whole.tensor.constant = false;
    return whole;
  }

  void add_slot(const GraphNode& node) {
    Slot slot{node.name(), node.tensor, Slot::Home::caller};
    if (node.kind != NodeKind::input && !node.output) {
      slot.tensor.constant = std::ranges::all_of(node.operands, [&](std::size_t each) { return is_constant(each); });
      slot.home = slot.tensor.constant ? Slot::Home::prepared : Slot::Home::workspace;
    }
    canonicalize(slot.tensor);
    schedule_.slots.push_back(std::move(slot));
  }

  void lower(std::size_t index) {
    const GraphNode& node = nodes_[index];
    const std::size_t first = node.operands.front();
    const std::size_t last = node.operands.back();
    Link link;
    switch (node.kind) {
      case NodeKind::add:
      case NodeKind::multiply: {
        const auto link_with = [&](std::size_t other) {
          return node.kind == NodeKind::add ? Link{.bias = view(other)} : Link{.scale = view(other)};
        };
        // The later operand goes first, since the earlier one then waits the least.
        const auto [earlier, later] = std::minmax(first, last);
        if (join(later, link_with(earlier), index) || join(earlier, link_with(later), index)) return;
        return start({.first = view(first), .link = link_with(last)}, index);
      }
      case NodeKind::batch_norm: link = batch_norm_link(node); break;
      case NodeKind::activation: link = {.activation = node.activation, .slope = node.slope}; break;
      default:
        View second = view(last);
        second.tensor.constant = is_constant(last) && node.kind != NodeKind::conv_backward_weight;
        return start({.product = &node, .first = view(first), .second = std::move(second)}, index);
    }
    if (!join(first, link, index)) start({.first = view(first), .link = std::move(link)}, index);
  }

  void start(Chain chain, std::size_t index) {
    chains_.push_back(std::move(chain));
    end_at(std::prev(chains_.end()), index);
  }

  /// A chain runs in the place of its last node, by when all that it reads has been written.
  void end_at(std::list<Chain>::iterator chain, std::size_t index) {
    chain->result = index;
    chain->nodes.push_back(nodes_[index].name());
    chains_.splice(chains_.end(), chains_, chain);
    writers_[index] = chain;
  }

  /// Adds a node to the chain that writes `operand`, if that tensor need never exist and the chain can take it.
  bool join(std::size_t operand, const Link& link, std::size_t index) {
    const bool private_to_node = schedule_.slots[operand].home != Slot::Home::caller && readers_[operand] == 1;
    if (fusion_ == Fusion::off || !private_to_node || is_constant(operand) != is_constant(index) ||
        nodes_[operand].tensor.shape != nodes_[index].tensor.shape) {
      return false;
    }
    const auto chain = writers_.at(operand);
    if (!(chain->product != nullptr ? extend_product(*chain, link, index) : extend_pointwise(*chain, link))) {
      return false;
    }
    if (link.activation != Activation::none) {
      chain->link.activation = link.activation;
      chain->link.slope = link.slope;
    }
    end_at(chain, index);
    return true;
  }

  static bool extend_pointwise(Chain& chain, const Link& link) {
    Link& own = chain.link;
    if (chain.activated() || (link.scale && (own.scale || own.bias)) || (link.bias && own.bias)) return false;
    if (link.scale) own.scale = link.scale;
    if (link.bias) own.bias = link.bias;
    return true;
  }

  /// Takes the link's scale and bias into the epilogue, or changes nothing.
  bool extend_product(Chain& chain, const Link& link, std::size_t index) {
    const NodeKind kind = chain.product->kind;
    const bool matmul = kind == NodeKind::matmul;
    if (!matmul && kind != NodeKind::conv && kind != NodeKind::conv_transpose) return false;
    if (!link.scale && !link.bias) return !chain.activated();

    const auto per_channel = [&](const std::optional<View>& operand) -> std::optional<View> {
      if (!operand || chain.activated() || (matmul && chain.second->tensor.shape.size() == 1)) return std::nullopt;
      return as_vector(*operand, matmul ? 0 : nodes_[index].tensor.shape.size() - 2);
    };
    const std::optional<View> scale = per_channel(link.scale);
    const std::optional<View> bias = per_channel(link.bias);
    if (link.scale && (!scale || matmul || chain.residual)) return false;
    if (link.bias && !bias) {
      if (chain.residual || (matmul && chain.activated())) return false;
      chain.residual = link.bias;
      chain.residual_after_activation = chain.activated();
      return true;
    }

    // (sum * a + b) * c + d = sum * (a * c) + (b * c + d)
    Link& own = chain.link;
    const std::string& name = nodes_[index].name();
    if (scale) own.scale = own.scale ? fold(name + ".factor", {.first = *own.scale, .link = {scale}}) : scale;
    own.bias = own.bias ? fold(name + ".offset", {.first = *own.bias, .link = {scale, bias}}) : bias;
    return true;
  }

  Link batch_norm_link(const GraphNode& node) {
    const auto vector = [&](std::size_t position) {
      const View whole = view(node.operands[position]);
      const Dims& shape = whole.tensor.shape;
      const auto along = std::find_if(shape.rbegin(), shape.rend(), [](std::int64_t size) { return size != 1; });
      return *as_vector(whole, along - shape.rbegin());
    };
    View scale =
        fold(node.name() + ".multiplier", {.first = vector(1), .variance = vector(4), .epsilon = node.epsilon});
    View shift = fold(node.name() + ".shift", {.first = vector(3), .link = {scale, vector(2)}, .alpha = -1});
    for (Tensor* tensor : {&scale.tensor, &shift.tensor}) {
      tensor->shape.resize(node.tensor.shape.size() - 1, 1);
      tensor->strides.resize(node.tensor.shape.size() - 1, 0);
    }
    return {std::move(scale), std::move(shift)};
  }

  /// Adds a step that computes a vector in f32 from other vectors.
  View fold(std::string name, Chain chain) {
    Tensor tensor{f32, pointwise_of(chain).output().shape, {1}};
    tensor.constant =
        std::ranges::all_of(std::array{std::optional(chain.first), chain.link.scale, chain.link.bias, chain.variance},
                            [&](const std::optional<View>& operand) { return !operand || is_constant(operand->slot); });
    chain.result = schedule_.slots.size();
    schedule_.slots.push_back(
        {std::move(name), tensor, tensor.constant ? Slot::Home::prepared : Slot::Home::workspace});
    return view(chains_.emplace_back(std::move(chain)).result);
  }

  static Pointwise pointwise_of(const Chain& chain, std::optional<Tensor> result = {}) {
    return {.x = chain.first.tensor,
            .scale = tensor_of(chain.link.scale),
            .variance = tensor_of(chain.variance),
            .bias = tensor_of(chain.link.bias),
            .out = std::move(result),
            .activation = chain.link.activation,
            .slope = chain.link.slope,
            .alpha = chain.alpha,
            .epsilon = chain.epsilon};
  }

  Problem problem_of(const Chain& chain) const {
    const Tensor result = view(chain.result).tensor;
    if (chain.product == nullptr) return pointwise_of(chain, result);
    const auto operand = [](const std::optional<View>& given) { return given ? given->tensor : EpilogueOperand{}; };
    return product_problem(*chain.product, chain.first.tensor, chain.second->tensor, result,
                           {operand(chain.link.scale), operand(chain.link.bias), operand(chain.residual),
                            chain.link.activation, chain.link.slope, chain.residual_after_activation},
                           tf32_);
  }

  void add_step(const Chain& chain) {
    Problem problem = problem_of(chain);
    std::vector<std::size_t>& slots = schedule_.operands.emplace_back();
    for (const Operand& operand : problem.operands()) {
      const auto slot_of = [&] {
        if (operand.output) return chain.result;
        if (operand.name == "scale") return chain.link.scale->slot;
        if (operand.name == "bias") return chain.link.bias->slot;
        if (operand.name == "variance") return chain.variance->slot;
        if (operand.name == "residual" || operand.name == "c") return chain.residual->slot;
        return slots.empty() ? chain.first.slot : chain.second->slot;
      };
      slots.push_back(slot_of());
    }
    schedule_.steps.push_back(
        {schedule_.slots[chain.result].name, chain.nodes, std::move(problem), is_constant(chain.result)});
  }

  std::span<const GraphNode> nodes_;
  bool tf32_;
  Fusion fusion_;
  std::vector<std::size_t> readers_;  ///< How often the nodes that are needed read each tensor.
  std::list<Chain> chains_;
  std::unordered_map<std::size_t, std::list<Chain>::iterator> writers_;
  Schedule schedule_;
};

}  // namespace

Schedule schedule_of(const GraphData& graph, Fusion fusion) { return Scheduler(graph, fusion).schedule(); }

}  // namespace strop::detail
