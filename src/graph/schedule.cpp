#include "graph/schedule.hpp"

#include <list>
#include <set>
#include <utility>

#include "graph/chain.hpp"
#include "graph/elementwise.hpp"
#include "graph/rewrite/rules.hpp"
#include "graph/step.hpp"
#include "graph/view.hpp"
#include "operations/list.hpp"
#include "problem/epilogue.hpp"
#include "problem/fail.hpp"
#include "problem/statistics.hpp"
#include "strop/plugin/scaled_gemm.hpp"

namespace strop::detail {
namespace {

using plugin::Op;

class Scheduler {
 public:
  Scheduler(Schedule& schedule, Fusing fusing, Judge* judge)
      : schedule_(schedule),
        nodes_(schedule.graph.nodes()),
        fusing_(fusing),
        judge_(judge),
        placement_(placement_of(nodes_)) {}

  void fill() && {
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      if (nodes_[index].output || !readers(index).empty()) lower(index);
    }
    if (chains_.empty()) reject("graph: it has no output");
    for (Chain& chain : chains_) take_norm(chain);
    for (Chain& chain : chains_) add_step(chain);
    schedule_.slots = std::move(placement_.slots);
  }

 private:
  using Place = std::list<Chain>::iterator;

  const std::vector<std::size_t>& readers(std::size_t index) const { return placement_.readers[index]; }
  bool is_constant(std::size_t slot) const { return placement_.slots[slot].tensor.constant; }

  bool is_real_node(std::size_t index) const { return is_real(nodes_[index].tensor.dtype); }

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
      copy.nodes = node.names();
    }
    if (node.is("quantise") && end_with_quantising(index)) return;
    if (node.kind() == NodeKind::operation) start(operation_chain(index), index);
    if (node.kind() != NodeKind::elementwise) return;
    if (const auto taken = takers_.find(index); taken != takers_.end()) return end_at(taken->second, index);

    // The later operand goes first, since the earlier ones then wait the least.
    std::vector<std::size_t> flows = tensor_operands(node, nodes_);
    const std::size_t first = flows.front();
    std::ranges::sort(flows, std::greater());
    const std::optional<Link> norm = node.is("batch_norm") ? folded_batch_norm(node) : std::nullopt;
    const auto link_for = [&](std::size_t flow) { return node.is("batch_norm") ? norm : link_of(index, flow); };
    const auto joins = [&](auto join) { return std::ranges::any_of(flows, join); };
    const auto joins_program = [&](bool whole) {
      return joins([&](std::size_t flow) { return join_program(flow, norm, index, whole); });
    };
    if (joins_program(true) || joins([&](std::size_t flow) { return join_formula(flow, link_for(flow), index); }) ||
        joins_program(false))
      return;
    const std::optional<Link> link = link_for(first);
    Growth growth{Chain::pointwise(view(first), link.value_or(Link{})), {{first, 0}}};
    if (!link) add_steps(growth, index, norm);
    if (fusing_ != Fusing::nothing) growth.chain.notes = obstacles(flows, index);
    start(std::move(growth.chain), index);
  }

  /// What a node other than a batch norm does to one of its operands, if a formula can say that.
  std::optional<Link> link_of(std::size_t index, std::size_t flow) const {
    const GraphNode& node = nodes_[index];
    const auto is_plain = [&](std::size_t each) { return is_real_node(each) && !nodes_[each].number(); };
    if (!is_plain(index) || !std::ranges::all_of(node.operands, is_plain)) return std::nullopt;
    const std::size_t other = node.operands.front() == flow ? node.operands.back() : node.operands.front();
    if (node.is("add")) return Link{.bias = view(other)};
    if (node.is("multiply")) return Link{.scale = view(other)};
    if (node.is("cast") && node.settings.word("to") == "f32") return Link{};
    const std::optional<Activation> activation = parse_activation(node.type->name);
    if (!activation) return std::nullopt;
    return Link{.activation = *activation, .slope = node.scalar(slope_scalar)};
  }

  /// Why a node has joined none of the steps that compute its operands.
  std::vector<std::string> obstacles(std::vector<std::size_t> flows, std::size_t index) const {
    std::vector<std::string> notes;
    flows.erase(std::unique(flows.begin(), flows.end()), flows.end());
    for (const std::size_t flow : flows) {
      std::size_t source = flow;
      for (int depth = 0; depth < 8 && nodes_[source].kind() == NodeKind::view; ++depth)
        source = nodes_[source].operands[0];
      const auto writer = writers_.find(source);
      if (writer == writers_.end() || is_constant(source) || nodes_[index].names().empty() ||
          writer->second->nodes.empty())
        continue;
      const Chain& chain = *writer->second;
      const auto is_real_one = [&](std::size_t each) { return is_real_node(each); };
      const bool real = is_real_node(index) && std::ranges::all_of(nodes_[index].operands, is_real_one);
      const char* const reason = source != flow           ? "a view lies between them"
                                 : nodes_[flow].output    ? "that is an output"
                                 : !chain.takes_program() ? "that takes no elementwise steps"
                                 : nodes_[flow].tensor.shape != nodes_[index].tensor.shape ? "that has a smaller shape"
                                 : readers(flow).size() > 1                                ? "that has other readers"
                                 : !real && !chain.is_pointwise() ? "that takes no integers or booleans"
                                 : fusing_ == Fusing::formulas    ? "no eligible kernel takes a program"
                                                                  : "that has no room for its steps or its operands";
      notes.push_back(fmt::format("{}: it does not join {}, as {}", nodes_[index].label(), chain.nodes.back(), reason));
    }
    return notes;
  }

  Chain operation_chain(std::size_t index) {
    const GraphNode& node = nodes_[index];
    const Schema& schema = *node.type->schema;
    std::map<std::string_view, View> operands;
    for (std::size_t at = 0; at < node.operands.size(); ++at) {
      const std::string_view role = node.role(at);
      operands[role] = view(node.operands[at]);
      operands[role].tensor.constant = role == schema.preparable() && is_constant(node.operands[at]);
    }
    Chain chain(schema, node.settings, std::move(operands));
    for (const std::size_t reader : readers(index)) {
      if (nodes_[reader].kind() == NodeKind::result)
        chain.operands[nodes_[reader].settings.word("output")] = view(reader);
    }
    if (schema.operand("sum") != nullptr) take_residual(chain, index);
    if (node.is("group_norm")) take_statistics(chain, index);
    if (node.is("resize") && fusing_ == Fusing::programs)
      chain.repeats = repeats_of(node, nodes_[node.operands[0]].tensor);
    if (schedule_.graph.options().tf32 && schema.attribute("tf32") != nullptr)
      set_attribute(chain.settings, {"tf32", {1}});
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
    if (!add.is_pointwise() || !add.program.empty() || add.operands.size() != 3 || !add.settings.attributes.empty() ||
        !add.operands.contains("bias") || add.operands.at("x").tensor.shape != view(sum).tensor.shape)
      return;
    norm.operands["x"] = add.operands.at("x");
    norm.operands["residual"] = add.operands.at("bias");
    if (readers(sum).size() > 1 || nodes_[sum].output) norm.operands["sum"] = view(sum);
    if (readers(sum).size() > 1) norm.deadline = readers(sum)[1];
    norm.nodes = add.nodes;
    chains_.erase(writer->second);
    writers_.erase(writer);
  }

  /// A norm of rows or a GEMM can quantise what it writes, and find the scales on the way.
  bool end_with_quantising(std::size_t index) {
    const GraphNode& node = nodes_[index];
    const std::size_t x = node.operands[0];
    const auto writer = writers_.find(x);
    if (judge_ == nullptr || writer == writers_.end() || node.operands.size() > 1 || readers(x).size() != 1 ||
        nodes_[x].output || is_constant(x) || index >= writer->second->deadline || nodes_[x].tensor.shape.size() < 2)
      return false;
    Chain fused = *writer->second;
    const Dims given = node.settings.integers("block");
    const Dims block = given.empty() ? Dims{1, 0} : given;
    const bool of_norm = fused.schema().name.ends_with("norm") && fused.schema().operand("y_scale") != nullptr;
    const bool of_gemm = fused.schema().name.ends_with("gemm") && !fused.operands.contains("ends") &&
                         block[1] == plugin::ScaledGemm::output_block;
    if (block[0] != 1 || !(of_norm || of_gemm)) return false;

    Chain apart = operation_chain(index);
    apart.operands["y"] = view(index);
    const auto scale = apart.operands.find("y_scale");
    if (scale == apart.operands.end()) return false;
    fused.operands[fused.schema().main_output()] = view(index);
    fused.operands[of_norm ? "y_scale" : "d_scale"] = scale->second;
    if (of_norm) set_attribute(fused.settings, {"block", {block[1]}});
    if (!judge_->accepts({"the step before it could quantise",
                          node.label(),
                          {writer->second->description(), apart.description()},
                          {fused.description()},
                          false}))
      return false;
    *writer->second = std::move(fused);
    end_at(writer->second, index);
    return true;
  }

  /// A group norm reads its tensor only once if the convolution that writes it leaves statistics.
  void take_statistics(Chain& norm, std::size_t index) {
    const std::size_t x = nodes_[index].operands[0];
    const auto writer = writers_.find(x);
    if (judge_ == nullptr || writer == writers_.end() || is_constant(x) || norm.operands.contains("residual")) return;
    Chain& conv = *writer->second;
    const Tensor& image = nodes_[x].tensor;
    const std::optional<Tensor> statistics = statistics_of(image, image.shape[1] / norm.settings.integer("groups", 1));
    if (conv.schema().operand("statistics") == nullptr || !conv.schema().product ||
        conv.operands.contains("statistics") || !statistics)
      return;
    Judge::Proposal proposal{.what = "the convolution before it could gather its statistics",
                             .node = nodes_[index].label(),
                             .before = {conv.description(), norm.description()},
                             .portable = false};
    proposal.after = proposal.before;
    for (Description& each : proposal.after) set_operand(each, "statistics", *statistics);
    if (!judge_->accepts(proposal)) return;
    conv.operands["statistics"] = norm.operands["statistics"] =
        view(placement_.add(nodes_[x].name() + ".statistics", *statistics));
    conv.notes.push_back(nodes_[index].label() + ": its statistics are gathered here");
  }

  /// A convolution can apply the group norm before it as it stages its input. The norm then only works out its factors.
  void take_norm(Chain& conv) {
    if (judge_ == nullptr || conv.schema().operand("x_affine") == nullptr || conv.operands.contains("x_scale")) return;
    const std::size_t x = conv.operands.at("x").slot;
    const auto writer = writers_.find(x);
    if (writer == writers_.end() || nodes_[x].output || readers(x).size() != 1 || is_constant(x)) return;
    const Chain& norm = *writer->second;
    const auto is_x = [x](const auto& each) { return each.second.slot == x; };
    if (norm.schema().attribute("affine") == nullptr || !norm.program.empty() || norm.operands.contains("residual") ||
        norm.operands.at("x").tensor.dtype != nodes_[x].tensor.dtype || std::ranges::count_if(conv.operands, is_x) > 1)
      return;

    const View pairs{SIZE_MAX, row_major(f32, {nodes_[x].tensor.shape[0], nodes_[x].tensor.shape[1], 2})};
    std::array after{norm, conv};
    std::erase_if(after[0].settings.attributes, [](const Attribute& each) { return each.name == "activation"; });
    set_attribute(after[0].settings, {"affine", {1}});
    set_attribute(after[1].settings, {"x_activation", {}, std::string(norm.settings.word("activation"))});
    after[0].operands["y"] = after[1].operands["x_affine"] = pairs;
    after[1].operands["x"] = norm.operands.at("x");
    if (!judge_->accepts({"the convolution after it could apply it",
                          nodes_[x].label(),
                          {norm.description(), conv.description()},
                          {after[0].description(), after[1].description()},
                          false}))
      return;
    after[0].operands["y"] = after[1].operands["x_affine"] =
        view(placement_.add(nodes_[x].name() + ".affine", pairs.tensor));
    after[1].notes.push_back(nodes_[x].label() + ": it is applied here");
    *writer->second = std::move(after[0]);
    conv = std::move(after[1]);
  }

  void start(Chain chain, std::size_t index) { end_at(chains_.insert(chains_.end(), std::move(chain)), index); }

  /// A chain runs in the place of its last node, by when all that it reads has been written.
  void end_at(Place chain, std::size_t index) {
    chain->operands[chain->schema().main_output()] = view(index);
    std::ranges::copy(nodes_[index].names(), std::back_inserter(chain->nodes));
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

  /// A chain that is being tried with more steps.
  struct Growth {
    Chain chain;
    std::map<std::size_t, int> values;  ///< The steps that give these slots.
    bool absorbs = false;  ///< It computes an operand itself, if a pointwise step would write that for it alone.
    std::vector<std::size_t> absorbed{};
  };

  /// Adds the fewest nodes, from `index` on, that leave one tensor to be written: for `p * sigmoid(p)`, both. With
  /// `whole` it must also save another step, as in `a * b + c * d`.
  bool join_program(std::size_t operand, std::optional<Link> norm, std::size_t index, bool whole) {
    if (fusing_ != Fusing::programs || !writers_.contains(operand)) return false;
    const auto place = writers_.at(operand);
    if (!place->takes_program() || readers(operand).front() != index || (is_constant(index) && !place->is_pointwise()))
      return false;
    Growth growth{*place, {{operand, place->program.size - 1}}, whole};
    std::set<std::size_t> due;
    std::size_t last = operand;
    do {
      if (nodes_[last].output || readers(last).size() > plugin::Program::most_given) return false;
      for (const std::size_t reader : readers(last)) {
        if (!may_flow(last, reader)) return false;
        due.insert(reader);
      }
      last = due.extract(due.begin()).value();
      if (last >= place->deadline || !add_steps(growth, last, std::exchange(norm, {}))) return false;
      growth.values[last] = growth.chain.program.size - 1;
    } while (!due.empty() || !(place->is_pointwise() || is_real_node(last)));
    growth.chain.operands[place->schema().main_output()] = view(last);
    if ((whole && growth.absorbed.empty()) || !growth.chain.fits()) return false;

    *place = std::move(growth.chain);
    for (const std::size_t other : growth.absorbed) {
      const Place gone = writers_.extract(other).mapped();
      std::ranges::move(gone->nodes, std::back_inserter(place->nodes));
      std::ranges::move(gone->notes, std::back_inserter(place->notes));
      chains_.erase(gone);
    }
    for (const auto& [member, step] : growth.values) takers_[member] = place;
    end_at(place, index);
    return true;
  }

  /// The step that gives an operand of a node. Nothing if the chain cannot take it.
  std::optional<int> value_of(Growth& growth, std::size_t operand, std::size_t reader) const {
    if (const std::optional<float> number = nodes_[operand].number()) return growth.chain.program.constant(*number);
    if (growth.values.contains(operand)) return growth.values.at(operand);
    const auto writer = writers_.find(operand);
    if (!growth.absorbs || writer == writers_.end() || !writer->second->is_pointwise() ||
        readers(operand).size() != 1 || !may_flow(operand, reader))
      return growth.chain.load(view(operand));
    // What it reads must not be a tensor that the growing chain no longer writes.
    const auto is_gone = [&](const auto& each) { return growth.values.contains(each.second.slot); };
    if (std::ranges::any_of(writer->second->operands, is_gone)) return std::nullopt;
    growth.absorbed.push_back(operand);
    return growth.chain.compute(*writer->second);
  }

  /// Appends a node to the chain's program. False if it does not fit.
  bool add_steps(Growth& growth, std::size_t index, const std::optional<Link>& norm) const {
    const GraphNode& node = nodes_[index];
    plugin::Program& program = growth.chain.program;
    bool fits = true;
    const auto checked = [&](std::optional<int> step) {
      fits &= step.has_value();
      return step.value_or(0);
    };
    const auto operand = [&](std::size_t which) { return checked(value_of(growth, which, index)); };
    const auto load = [&](const View& vector) {
      fits &= !growth.values.contains(vector.slot) || growth.chain.nodes.empty();
      return checked(growth.chain.load(vector));
    };
    if (!node.is("batch_norm")) {
      append_steps(program, node, nodes_, operand);
    } else if (const int x = operand(node.operands[0]); norm) {
      const int scaled = program.apply(Op::multiply, x, load(*norm->scale));
      program.apply(Op::add, scaled, load(*norm->bias));
    } else {
      std::array<int, 4> vectors{};
      for (std::size_t at = 0; at < vectors.size(); ++at)
        vectors[at] = load(over_channels(norm_vector(node, at + 1), node));
      const auto [scale, bias, mean, variance] = vectors;
      const int epsilon = program.constant(node.scalar(node.type->scalars[0]));
      const int factor =
          program.apply(Op::divide, scale, program.apply(Op::sqrt, program.apply(Op::add, variance, epsilon)));
      const int shift = program.apply(Op::subtract, bias, program.apply(Op::multiply, mean, factor));
      program.apply(Op::add, program.apply(Op::multiply, x, factor), shift);
    }
    const bool in_floats = is_real_node(index) || node.tensor.dtype == DType::boolean;
    return fits && program.size <= plugin::Program::most_given && (in_floats || growth.chain.is_pointwise());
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

  void add_step(Chain& chain) {
    chain.settle();
    const std::size_t result = chain.operands.at(chain.schema().main_output()).slot;
    const std::string name = placement_.slots[result].name;
    Problem problem =
        naming([&]() -> const std::string& { return name; }, [&] { return make_problem(chain.description()); });
    std::vector<std::size_t>& slots = schedule_.operands.emplace_back();
    for (auto [role, tensor, output] : problem.operands()) {
      tensor.constant = is_constant(result);
      const auto found = chain.operands.find(role);
      // An output that no node asks for needs a place all the same.
      slots.push_back(found != chain.operands.end() ? found->second.slot
                                                    : placement_.add(fmt::format("{}.{}", name, role), tensor));
    }
    if (judge_ != nullptr) std::ranges::move(judge_->notes_on(chain.nodes), std::back_inserter(chain.notes));
    schedule_.steps.push_back({name, chain.nodes, std::move(problem), is_constant(result), {}, chain.notes});
  }

  Schedule& schedule_;
  std::span<const GraphNode> nodes_;
  Fusing fusing_;
  Judge* judge_;
  Placement placement_;
  std::list<Chain> chains_;
  std::unordered_map<std::size_t, Place> writers_;
  std::unordered_map<std::size_t, Place> takers_;  ///< Of the nodes whose steps a program has already.
};

}  // namespace

Schedule schedule_of(const GraphData& graph, Fusing fusing, std::optional<Judge> judge) {
  Judge* const asked = judge ? &*judge : nullptr;
  Schedule schedule{rewritten(graph, asked), {}, {}, {}, {}};
  Scheduler(schedule, fusing, asked).fill();
  if (judge) schedule.choices = judge->accepted();
  return schedule;
}

}  // namespace strop::detail
