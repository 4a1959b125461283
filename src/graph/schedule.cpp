#include "graph/schedule.hpp"

#include <list>
#include <set>
#include <utility>

#include "graph/chain.hpp"
#include "graph/step.hpp"
#include "operations/list.hpp"
#include "problem/epilogue.hpp"
#include "problem/fail.hpp"

namespace strop::detail {
namespace {

using plugin::Op;

/// The exponents that models use need no logarithm.
void raise(plugin::Program& program, int x, float exponent) {
  const float size = std::abs(exponent);
  if (size != 0.5F && size != 1 && size != 2 && size != 3) {
    program.apply(Op::power, x, program.constant(exponent));
    return;
  }
  int power = size < 2 ? program.apply(size == 1 ? Op::identity : Op::sqrt, x) : program.apply(Op::multiply, x, x);
  if (size == 3) power = program.apply(Op::multiply, power, x);
  if (exponent < 0) program.apply(Op::divide, program.constant(1), power);
}

/// A product's kernel has a copy of its program for each sum of a thread. With one of these it takes ten seconds to
/// compile.
bool has_bulky_step(const plugin::Program& program) {
  return std::ranges::any_of(std::span(program.steps, program.size), [](const plugin::Step& step) {
    return step.op == Op::sin || step.op == Op::cos || step.op == Op::power;
  });
}

class Scheduler {
 public:
  Scheduler(const GraphData& graph, Fusing fusing)
      : nodes_(graph.nodes()), tf32_(graph.options().tf32), fusing_(fusing), placement_(placement_of(nodes_)) {}

  Schedule schedule() && {
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      if (nodes_[index].output || !readers(index).empty()) lower(index);
    }
    if (chains_.empty()) reject("graph: it has no output");
    Schedule schedule;
    for (const Chain& chain : chains_) add_step(schedule, chain);
    schedule.slots = std::move(placement_.slots);
    return schedule;
  }

 private:
  using Place = std::list<Chain>::iterator;

  const std::vector<std::size_t>& readers(std::size_t index) const { return placement_.readers[index]; }
  bool is_constant(std::size_t slot) const { return placement_.slots[slot].tensor.constant; }

  std::optional<float> number_of(std::size_t slot) const {
    if (slot >= nodes_.size() || nodes_[slot].kind() != NodeKind::number) return std::nullopt;
    return nodes_[slot].scalar(nodes_[slot].type->scalars[0]);
  }

  /// Only a product's weights are constant in its problem, which so has the key that it would have outside a graph.
  View view(std::size_t slot) const {
    View whole{slot, placement_.slots[slot].tensor};
    whole.tensor.constant = false;
    return whole;
  }

  void lower(std::size_t index) {
    const GraphNode& node = nodes_[index];
    for (const auto& [from, to] : placement_.copies[index]) {
      Chain& copy = chains_.emplace_back(Chain::pointwise(view(from)));
      copy.operands["out"] = view(to);
      copy.nodes = {node.name()};
    }
    if (node.kind() == NodeKind::operation) start(operation_chain(index), index);
    if (node.kind() != NodeKind::elementwise) return;
    if (const auto taken = takers_.find(index); taken != takers_.end()) return end_at(taken->second, index);

    // Of two operands the later goes first, since the earlier one then waits the least.
    const auto [first, second] = tensor_operands(node, nodes_);
    const std::array flows{std::max(first, second), std::min(first, second)};
    std::optional<Link> norm = node.is("batch_norm") ? folded_batch_norm(node) : std::nullopt;
    const auto link_for = [&](std::size_t flow) -> std::optional<Link> {
      if (node.is("batch_norm")) return norm;
      if (std::ranges::any_of(node.operands, [&](std::size_t each) { return number_of(each).has_value(); }))
        return std::nullopt;
      if (node.is("add")) return Link{.bias = view(flow == flows[0] ? flows[1] : flows[0])};
      if (node.is("multiply")) return Link{.scale = view(flow == flows[0] ? flows[1] : flows[0])};
      const std::optional<Activation> activation = parse_activation(node.type->name);
      if (!activation) return std::nullopt;
      return Link{.activation = *activation, .slope = node.scalar(slope_scalar)};
    };
    if (std::ranges::any_of(flows, [&](std::size_t flow) { return join_formula(flow, link_for(flow), index); })) return;
    if (std::ranges::any_of(flows, [&](std::size_t flow) { return join_program(flow, norm, index); })) return;
    const std::optional<Link> link = link_for(first);
    Chain chain = Chain::pointwise(view(first), link.value_or(Link{}));
    if (!link) add_steps(chain, node, {{first, 0}}, norm);
    start(std::move(chain), index);
  }

  Chain operation_chain(std::size_t index) {
    const GraphNode& node = nodes_[index];
    const Schema& schema = *node.type->schema;
    std::map<std::string_view, View> operands;
    for (std::size_t at = 0; at < node.operands.size(); ++at) {
      const std::string_view role = node.type->inputs[at];
      operands[role] = view(node.operands[at]);
      operands[role].tensor.constant = role == schema.preparable() && is_constant(node.operands[at]);
    }
    Chain chain(schema, node.settings, std::move(operands));
    for (const std::size_t reader : readers(index)) {
      if (nodes_[reader].kind() == NodeKind::result)
        chain.operands[nodes_[reader].settings.word("output")] = view(reader);
    }
    if (schema.operand("sum") != nullptr) take_residual(chain, index);
    if (tf32_ && schema.attribute("tf32") != nullptr) chain.settings.attributes.push_back({"tf32", {1}});
    return chain;
  }

  /// A norm takes over an addition before it that has found no other step to join. It then writes the sum too, if a
  /// later node reads that.
  void take_residual(Chain& norm, std::size_t index) {
    const std::size_t sum = nodes_[index].operands[0];
    const auto writer = writers_.find(sum);
    if (fusing_ != Fusing::programs || writer == writers_.end() || !nodes_[sum].is("add") ||
        readers(sum).front() != index || is_constant(sum) != is_constant(index) ||
        std::ranges::count(nodes_[index].operands, sum) > 1)
      return;
    const Chain& add = *writer->second;
    if (add.nodes.size() != 1 || !add.operands.contains("bias") ||
        add.operands.at("x").tensor.shape != view(sum).tensor.shape)
      return;
    norm.operands["x"] = add.operands.at("x");
    norm.operands["residual"] = add.operands.at("bias");
    if (readers(sum).size() > 1 || nodes_[sum].output) norm.operands["sum"] = view(sum);
    if (readers(sum).size() > 1) norm.deadline = readers(sum)[1];
    norm.nodes = add.nodes;
    chains_.erase(writer->second);
    writers_.erase(writer);
  }

  void start(Chain chain, std::size_t index) { end_at(chains_.insert(chains_.end(), std::move(chain)), index); }

  /// A chain runs in the place of its last node, by when all that it reads has been written.
  void end_at(Place chain, std::size_t index) {
    chain->operands[chain->schema().main_output()] = view(index);
    chain->nodes.push_back(nodes_[index].name());
    chains_.splice(chains_.end(), chains_, chain);
    writers_[index] = chain;
  }

  /// Whether a tensor need never exist if its readers join its writer, as this one could.
  bool may_flow(std::size_t operand, std::size_t reader) const {
    return !nodes_[operand].output && nodes_[reader].kind() == NodeKind::elementwise && !takers_.contains(reader) &&
           is_constant(operand) == is_constant(reader) && nodes_[operand].tensor.shape == nodes_[reader].tensor.shape;
  }

  bool join_formula(std::size_t operand, const std::optional<Link>& link, std::size_t index) {
    if (fusing_ == Fusing::nothing || !link || !writers_.contains(operand)) return false;
    const auto fold_vectors = [&](const char* ending, const View& x, const Link& factors) -> std::optional<View> {
      Chain chain = Chain::pointwise(x, factors);
      if (fusing_ == Fusing::programs && !reads_only_constants(chain)) return std::nullopt;
      return fold(nodes_[index].name() + ending, std::move(chain));
    };
    const auto chain = writers_.at(operand);
    if (readers(operand).size() != 1 || !may_flow(operand, index) || index >= chain->deadline ||
        !chain->take(*link, fold_vectors))
      return false;
    end_at(chain, index);
    return true;
  }

  /// Adds the fewest nodes, from `index` on, that leave one tensor to be written: for `p * sigmoid(p)`, both.
  bool join_program(std::size_t operand, std::optional<Link> norm, std::size_t index) {
    if (fusing_ != Fusing::programs || is_constant(index) || !writers_.contains(operand)) return false;
    const auto place = writers_.at(operand);
    if (!place->takes_program() || readers(operand).front() != index) return false;
    Chain chain = *place;
    std::map<std::size_t, int> values{{operand, chain.program.size - 1}};
    std::set<std::size_t> due;
    std::size_t last = operand;
    do {
      if (nodes_[last].output || readers(last).size() > plugin::Program::most_given) return false;
      for (const std::size_t reader : readers(last)) {
        if (!may_flow(last, reader)) return false;
        due.insert(reader);
      }
      last = due.extract(due.begin()).value();
      if (last >= chain.deadline || !add_steps(chain, nodes_[last], values, std::exchange(norm, {}))) return false;
      values[last] = chain.program.size - 1;
    } while (!due.empty());

    *place = std::move(chain);
    for (const auto& [member, step] : values) takers_[member] = place;
    end_at(place, index);
    return true;
  }

  /// Appends a node to the chain's program, in which these slots have these steps. False if it does not fit.
  bool add_steps(Chain& chain, const GraphNode& node, const std::map<std::size_t, int>& values,
                 const std::optional<Link>& norm) const {
    plugin::Program& program = chain.program;
    bool fits = true;
    const auto load = [&](const View& operand) {
      if (const std::optional<float> number = number_of(operand.slot)) return program.constant(*number);
      const std::optional<int> step = values.contains(operand.slot) ? values.at(operand.slot) : chain.load(operand);
      fits &= step.has_value();
      return step.value_or(0);
    };
    const auto own_scalar = [&] { return program.constant(node.scalar(node.type->scalars[0])); };
    const int x = load(view(node.operands[0]));
    if (const std::optional<float> exponent = number_of(node.operands.back()); exponent && node.is("power")) {
      raise(program, x, *exponent);
    } else if (!node.is("batch_norm")) {
      program.apply(node.type->step, x,
                    node.operands.size() == 2    ? load(view(node.operands[1]))
                    : node.type->scalars.empty() ? 0
                                                 : own_scalar());
    } else if (norm) {
      const int scaled = program.apply(Op::multiply, x, load(*norm->scale));
      program.apply(Op::add, scaled, load(*norm->bias));
    } else {
      std::array<int, 4> vectors{};
      for (std::size_t at = 0; at < vectors.size(); ++at)
        vectors[at] = load(over_channels(norm_vector(node, at + 1), node));
      const auto [scale, bias, mean, variance] = vectors;
      const int factor =
          program.apply(Op::divide, scale, program.apply(Op::sqrt, program.apply(Op::add, variance, own_scalar())));
      const int shift = program.apply(Op::subtract, bias, program.apply(Op::multiply, mean, factor));
      program.apply(Op::add, program.apply(Op::multiply, x, factor), shift);
    }
    return fits && program.size <= plugin::Program::most_given && !(chain.schema().product && has_bulky_step(program));
  }

  View norm_vector(const GraphNode& node, std::size_t position) const {
    const View whole = view(node.operands[position]);
    const Dims& shape = whole.tensor.shape;
    const auto along = std::find_if(shape.rbegin(), shape.rend(), [](std::int64_t size) { return size != 1; });
    return *as_vector(whole, along - shape.rbegin());
  }

  static View over_channels(View vector, const GraphNode& node) {
    vector.tensor.shape.resize(node.tensor.shape.size() - 1, 1);
    vector.tensor.strides.resize(node.tensor.shape.size() - 1, 0);
    return vector;
  }

  /// Nothing where that would cost each run two launches, which a program can save.
  std::optional<Link> folded_batch_norm(const GraphNode& node) {
    const auto varies = [&](std::size_t slot) { return !is_constant(slot); };
    if (fusing_ == Fusing::programs && std::ranges::any_of(std::span(node.operands).subspan(1), varies))
      return std::nullopt;
    Chain quotient = Chain::pointwise(norm_vector(node, 1));
    quotient.operands["variance"] = norm_vector(node, 4);
    quotient.settings.scalars = {{"epsilon", node.scalar(node.type->scalars[0])}};
    const View scale = fold(node.name() + ".multiplier", std::move(quotient));
    Chain difference = Chain::pointwise(norm_vector(node, 3), {scale, norm_vector(node, 2)});
    difference.settings.scalars = {{"alpha", -1}};
    return Link{over_channels(scale, node), over_channels(fold(node.name() + ".shift", std::move(difference)), node)};
  }

  bool reads_only_constants(const Chain& chain) const {
    return std::ranges::all_of(chain.operands, [&](const auto& operand) { return is_constant(operand.second.slot); });
  }

  /// Adds a step that computes a vector in f32 from other vectors.
  View fold(std::string name, Chain chain) {
    Description description = chain.description();
    complete(description);
    const Tensor tensor{f32, description.tensor("out").shape, {1}, full_alignment, reads_only_constants(chain)};
    return chains_.emplace_back(std::move(chain)).operands["out"] = view(placement_.add(std::move(name), tensor));
  }

  void add_step(Schedule& schedule, const Chain& chain) {
    const std::size_t result = chain.operands.at(chain.schema().main_output()).slot;
    const std::string name = placement_.slots[result].name;
    Problem problem =
        naming([&]() -> const std::string& { return name; }, [&] { return make_problem(chain.description()); });
    std::vector<std::size_t>& slots = schedule.operands.emplace_back();
    for (auto [role, tensor, output] : problem.operands()) {
      tensor.constant = is_constant(result);
      const auto found = chain.operands.find(role);
      // An output that no node asks for needs a place all the same.
      slots.push_back(found != chain.operands.end() ? found->second.slot
                                                    : placement_.add(fmt::format("{}.{}", name, role), tensor));
    }
    schedule.steps.push_back({name, chain.nodes, std::move(problem), is_constant(result)});
  }

  std::span<const GraphNode> nodes_;
  bool tf32_;
  Fusing fusing_;
  Placement placement_;
  std::list<Chain> chains_;
  std::unordered_map<std::size_t, Place> writers_;
  std::unordered_map<std::size_t, Place> takers_;  ///< Of the nodes whose steps a program has already.
};

}  // namespace

Schedule schedule_of(const GraphData& graph, Fusing fusing) { return Scheduler(graph, fusing).schedule(); }

}  // namespace strop::detail
