#include "formats/onnx/translation.hpp"

#include <ranges>

#include "check/elements.hpp"
#include "formats/graph.hpp"
#include "formats/onnx/operators.hpp"

namespace strop::formats::onnx {
namespace {

using detail::reject;

/// Its inputs, and the results of its branches.
std::vector<WireIndex> reads_of(const Node& node) {
  std::vector<WireIndex> wires = node.inputs;
  for (const NodeAttribute& attribute : node.attributes)
    std::ranges::copy(attribute.results, std::back_inserter(wires));
  std::erase(wires, none);
  return wires;
}

/// The nodes that some wires depend on, each after those that it reads.
template <class Reads>
std::vector<std::size_t> nodes_behind(const Network& network, std::vector<WireIndex> wires, Reads reads) {
  enum class State : unsigned char { unseen, open, done };
  std::vector<State> states(network.nodes.size());
  std::vector<std::size_t> order;
  std::vector<std::pair<std::size_t, std::vector<WireIndex>>> path{{none, std::move(wires)}};
  while (!path.empty()) {
    auto& [reader, due] = path.back();
    if (due.empty()) {
      if (reader != none) states[order.emplace_back(reader)] = State::done;
      path.pop_back();
      continue;
    }
    const std::size_t node = network.wires[due.back()].node;
    due.pop_back();
    if (node == none || states[node] == State::done) continue;
    if (states[node] == State::open) reject("its nodes form a cycle, through {}", network.nodes[node].name);
    states[node] = State::open;
    path.emplace_back(node, reads(network.nodes[node]));
  }
  return order;
}

/// Empty if Strop has the node's operator, with all of its attributes.
std::string lack_in(const Node& node) {
  const Operator* known = operator_of(node);
  if (node.op.empty()) return "one without a name";
  if (known == nullptr) return node.domain.empty() ? node.op : node.domain + "." + node.op;
  if (node.inputs.size() > known->most_inputs) return fmt::format("{} with {} inputs", node.op, node.inputs.size());
  for (const NodeAttribute& attribute : node.attributes) {
    if ((' ' + std::string(known->attributes)).find(' ' + attribute.name + ' ') == std::string::npos)
      return fmt::format("{} with the attribute {}", node.op, attribute.name);
  }
  return {};
}

void require_operators(const Network& network, std::vector<std::size_t> needed) {
  constexpr std::size_t most_named = 5;
  std::ranges::sort(needed);
  std::map<std::string, std::vector<std::string_view>> missing;
  for (const std::size_t index : needed) {
    if (std::string what = lack_in(network.nodes[index]); !what.empty())
      missing[what].push_back(network.nodes[index].name);
  }
  std::string list;
  for (const auto& [what, nodes] : missing) {
    list +=
        fmt::format("\n  {}, at {}", what, fmt::join(std::span(nodes).first(std::min(nodes.size(), most_named)), ", "));
    if (nodes.size() > most_named) list += fmt::format(" and {} more", nodes.size() - most_named);
  }
  if (!list.empty()) detail::fail(ErrorCode::unsupported, "it has operators that Strop lacks:{}", list);
}

void mark_steering(Network& network, const std::vector<std::size_t>& needed) {
  std::vector<WireIndex> wires;
  for (const std::size_t index : needed) {
    const Node& node = network.nodes[index];
    for (std::size_t input = 0; input < std::min<std::size_t>(node.inputs.size(), 8); ++input) {
      if ((operator_of(node)->steering >> input & 1U) != 0 && node.inputs[input] != none)
        wires.push_back(node.inputs[input]);
    }
  }
  const auto values_read = [](const Node& node) {
    if (node.op == "CastLike" && !node.inputs.empty()) return reads_of({.inputs = {node.inputs[0]}});
    return node.op == "Shape" || node.op == "Size" ? std::vector<WireIndex>() : reads_of(node);
  };
  for (const std::size_t index : nodes_behind(network, wires, values_read))
    std::ranges::copy(values_read(network.nodes[index]), std::back_inserter(wires));
  for (const WireIndex wire : wires) {
    if (const std::size_t input = network.wires[wire].input; input != none) network.inputs[input].steers = true;
  }
}

/// Translates each node when it is first needed, and so only the branches that are taken.
class Walk {
 public:
  Walk(const Network& network, Builder& builder)
      : network_(network), builder_(builder), values_(network.wires.size()), done_(network.nodes.size()) {}

  void give(WireIndex wire, const Value& value) { values_[wire] = value; }

  Value value_of(WireIndex wire) {
    const Wire& source = network_.wires[wire];
    if (!values_[wire] && source.weight != none) values_[wire] = builder_.weight(network_.weights[source.weight]);
    if (!values_[wire]) reject("nothing gives the tensor {}", source.name);
    return values_[wire].value();
  }

  void translate(std::size_t first) {
    for (std::vector<std::size_t> due{first}; !due.empty();) {
      const std::size_t index = due.back();
      const Node& node = network_.nodes[index];
      const auto awaits = [&](const std::vector<WireIndex>& wires) {
        for (const WireIndex wire : std::views::reverse(wires)) {
          const std::size_t source = wire != none ? network_.wires[wire].node : none;
          if (source != none && !done_[source]) due.push_back(source);
        }
        return due.back() != index;
      };
      try {
        if (!done_[index] && (awaits(node.inputs) || awaits(operands_of(node)))) continue;
        if (!done_[index]) emit(node);
      } catch (const Error& error) {
        detail::fail(error.code(), "{} {}: {}", node.op, node.name, error.what());
      }
      done_[index] = true;
      due.pop_back();
    }
  }

 private:
  const std::vector<WireIndex>& operands_of(const Node& node) {
    if (node.op != "If") return node.inputs;
    const Numbers condition = call_of(node, node.inputs).numbers(0);
    const NodeAttribute* branch =
        condition.size() == 1 ? node.attribute(condition[0] != 0 ? "then_branch" : "else_branch") : nullptr;
    if (branch == nullptr) reject("it needs one condition and two branches");
    return branch->results;
  }

  Call call_of(const Node& node, const std::vector<WireIndex>& wires) {
    std::vector<std::optional<Value>> inputs;
    inputs.reserve(wires.size());
    for (const WireIndex wire : wires) inputs.push_back(wire != none ? std::optional(value_of(wire)) : std::nullopt);
    return {builder_, network_, node, std::move(inputs)};
  }

  void emit(const Node& node) {
    builder_.begin(node);
    const Values results = operator_of(node)->translate(call_of(node, operands_of(node)));
    for (std::size_t at = 0; at < node.outputs.size(); ++at) {
      if (node.outputs[at] == none) continue;
      if (at >= results.size()) lack("its output {}", at);
      values_[node.outputs[at]] = results[at];
    }
  }

  const Network& network_;
  Builder& builder_;
  std::vector<std::optional<Value>> values_;
  std::vector<bool> done_;
};

Value steering_value(Builder& builder, const std::string& name, const Tensor& tensor, const HostArray& array) {
  if (element_count(tensor) > Known::most_elements)
    lack("shapes or branches that depend on the {} values of {}", element_count(tensor), name);
  Known known{tensor.dtype, tensor.shape, {}};
  for (std::int64_t index = 0; index < element_count(tensor); ++index)
    known.numbers.push_back(detail::load_wide(tensor.dtype, array.bytes, index));
  return builder.known(std::move(known));
}

}  // namespace

Translator::Translator(Network network) : network_(std::move(network)) {
  const std::vector<std::size_t> needed = nodes_behind(network_, network_.results, reads_of);
  require_operators(network_, needed);
  if (!network_.fault.empty()) detail::fail(ErrorCode::unsupported, "{}, which Strop does not take", network_.fault);
  if (network_.opset < 7)
    detail::fail(ErrorCode::unsupported, "its opset is {}, but Strop reads those from 7 on", network_.opset);
  if (network_.outputs.empty()) reject("it has no output");
  mark_steering(network_, needed);
  order_ = nodes_behind(network_, network_.results, [](const Node& node) { return reads_of({.inputs = node.inputs}); });
  std::ranges::sort(order_);
}

detail::ModelGraph Translator::graph(std::span<const Tensor> inputs, const HostArrays& steering,
                                     const ModelOptions& options) const {
  Builder builder(options, network_);
  Walk walk(network_, builder);
  for (WireIndex wire = 0; wire < network_.wires.size(); ++wire) {
    const std::size_t input = network_.wires[wire].input;
    if (input == none) continue;
    const ModelTensor& declared = network_.inputs[input];
    if (declared.steers) builder.skip_input();
    walk.give(wire, declared.steers ? steering_value(builder, declared.name, inputs[input], steering.at(declared.name))
                                    : builder.input(declared.name, inputs[input]));
  }
  for (const std::size_t node : order_) walk.translate(node);
  for (std::size_t at = 0; at < network_.outputs.size(); ++at) {
    const std::size_t node = network_.wires[network_.results[at]].node;
    reading((node != none ? network_.nodes[node].op + " " : "") + network_.outputs[at].name,
            [&] { builder.output(network_.outputs[at], walk.value_of(network_.results[at])); });
  }
  return std::move(builder).finish();
}

}  // namespace strop::formats::onnx
