#include "graph/bench.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "formats/npy.hpp"
#include "support/dice.hpp"

namespace strop::test {
namespace {

constexpr std::ptrdiff_t guard_bytes = 256;
constexpr std::byte poison{0xff};

}  // namespace

Values random_inputs(const Graph& graph, std::uint64_t seed) {
  Values inputs;
  for (const TensorId id : graph.inputs()) {
    const std::string name = graph.name(id);
    const Tensor tensor = graph.tensor(id);
    Dice dice(seed + hash_of(name));
    std::vector<float>& values = inputs[name] = std::vector<float>(element_count(tensor));
    for (float& value : values) {
      value = dice.real();
      if (name.starts_with("variance")) value = 1 + value / 2;
      if (name.starts_with('w')) value *= std::sqrt(3.F * tensor.shape[0] / values.size());
    }
  }
  return inputs;
}

GraphBench::GraphBench(Device device, const GraphPlan& plan, const Values& inputs)
    : device_(std::move(device)),
      plan_(plan),
      workspace_(guarded(plan.workspace_bytes())),
      prepared_(guarded(plan.prepared_bytes())) {
  for (const std::vector<TensorId>& ids : {plan.graph().inputs(), plan.graph().outputs()}) {
    for (const TensorId id : ids) {
      const Footprint reach = footprint(plan.graph().tensor(id));
      buffers_[id] = guarded(reach.bytes());
      pointers_[id] = static_cast<std::byte*>(buffers_[id].data()) - reach.begin;
    }
  }
  for (const auto& [name, values] : inputs) write(name, values);
}

Buffer GraphBench::guarded(std::size_t bytes) const {
  Buffer buffer = device_.allocate(bytes + guard_bytes);
  buffer.upload(std::vector(buffer.size(), poison).data(), buffer.size());
  return buffer;
}

std::vector<std::byte> GraphBench::contents(const Buffer& buffer) {
  std::vector<std::byte> bytes(buffer.size());
  buffer.download(bytes.data(), bytes.size());
  EXPECT_EQ(std::count(bytes.end() - guard_bytes, bytes.end(), poison), guard_bytes);
  return bytes;
}

void GraphBench::write(const std::string& name, const std::vector<float>& values) {
  const TensorId id = plan_.graph().id(name);
  const std::vector<std::byte> bytes = formats::scatter(plan_.graph().tensor(id), values);
  buffers_.at(id).upload(bytes.data(), bytes.size());
}

Values GraphBench::outputs() const {
  contents(workspace_);
  contents(prepared_);
  Values outputs;
  for (const TensorId id : plan_.graph().outputs()) {
    outputs[plan_.graph().name(id)] = formats::gather(plan_.graph().tensor(id), contents(buffers_.at(id))).values;
  }
  return outputs;
}

Values GraphBench::run() const {
  plan_.prepare(pointers_, prepared_.data()).execute(pointers_, workspace());
  return outputs();
}

testing::AssertionResult agree(const Values& actual, const Values& expected, double tolerance) {
  for (const auto& [name, wanted] : expected) {
    const std::vector<float>& got = actual.at(name);
    if (got.size() != wanted.size()) return testing::AssertionFailure() << name << " has " << got.size() << " values";
    float largest = 1;
    for (const float value : wanted) largest = std::max(largest, std::abs(value));
    for (std::size_t index = 0; index < wanted.size(); ++index) {
      if (std::abs(got[index] - wanted[index]) <= tolerance * largest && std::isfinite(wanted[index])) continue;
      return testing::AssertionFailure() << name << "[" << index << "] is " << got[index] << ", not " << wanted[index];
    }
  }
  return testing::AssertionSuccess();
}

std::string fusion_of(const Graph& graph) {
  std::vector<std::string> steps;
  for (GraphStep& step : graph.steps()) {
    for (std::string& node : step.nodes) node = node.substr(0, node.find('#'));
    if (!step.once) steps.push_back(step.nodes.empty() ? "fold" : fmt::to_string(fmt::join(step.nodes, "+")));
  }
  return fmt::to_string(fmt::join(steps, " "));
}

TensorId add_batch_norm(Graph& graph, TensorId x, bool constant) {
  const auto vector = [&](const std::string& role) {
    return graph.input({.name = role + std::to_string(graph.inputs().size()),
                        .dtype = f32,
                        .shape = {graph.tensor(x).shape[1]},
                        .constant = constant});
  };
  return graph.batch_norm(
      x, {.scale = vector("gamma"), .bias = vector("beta"), .mean = vector("mean"), .variance = vector("variance")});
}

}  // namespace strop::test
