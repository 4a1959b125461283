// Errors grow from layer to layer, so no one tolerance suits a graph's outputs. Instead each step is held to the rule
// on the data that reaches it, and a whole run must then give the very bits that the steps did.
#include <cmath>

#include "check/elements.hpp"
#include "check/sorted.hpp"
#include "graph/built_graph.hpp"
#include "graph/step.hpp"
#include "problem/fail.hpp"
#include "problem/problem_data.hpp"

namespace strop {
namespace {

using namespace detail;

using Bytes = std::vector<std::byte>;

constexpr std::byte unwritten{0xff};

/// Random values that keep those of a deep graph finite: variances are positive, and weights keep a sum's size.
Bytes random_operand(const Problem& problem, const Operand& operand, const Tensor& tensor, std::size_t seed) {
  const Domain domain = domain_of(problem, operand.name);
  if (domain == Domain::sorted && tensor.shape.size() == 1)
    return random_sorted(tensor, problem.data().attribute("descending") != nullptr, seed);
  const std::int64_t count = footprint(tensor).bytes() / size_of(tensor.dtype);
  const Bytes pattern = random_pattern(f32, count, seed);
  const Tensor& output = problem.tensor(problem.data().schema->main_output());
  const double terms = problem.flops() / 2 / static_cast<double>(element_count(output));
  const bool weights = operand.name == problem.data().schema->preparable() && terms > 1;
  const bool positive = domain == Domain::positive;
  std::vector<double> values(pattern.size() / sizeof(float));
  for (std::size_t index = 0; index < values.size(); ++index) {
    const double value = load_value(f32, pattern, index);
    values[index] = positive ? 1 + value / 2 : weights ? value * std::sqrt(3 / terms) : value;
  }
  const Bytes period = [&] {
    if (const auto codes = random_quantised(problem, operand.name, tensor.dtype, count, seed)) return *codes;
    if (is_real(tensor.dtype)) return encode_values(tensor.dtype, values);
    if (const auto positions = random_positions(problem, operand.name, tensor.dtype, count, seed)) return *positions;
    return (is_integer_type(tensor.dtype) ? random_pattern : random_bits)(tensor.dtype, count, seed);
  }();
  Bytes bytes(footprint(tensor).bytes());
  for (std::size_t at = 0; at < bytes.size(); at += period.size()) {
    std::copy_n(period.data(), std::min(period.size(), bytes.size() - at), bytes.data() + at);
  }
  return bytes;
}

class Verification {
 public:
  Verification(const BuiltGraph& built, const HostData* given) : built_(built), nodes_(built.schedule.graph.nodes()) {
    if (given == nullptr) return;
    for (const auto& [name, bytes] : *given) {
      const GraphNode& node = built.graph.data().nodes()[built.graph.data().index_of(name)];
      if (node.output) continue;
      if (node.kind() != NodeKind::input) reject("graph: {} is no input or output", name);
      const std::size_t slot = built.schedule.graph.index_of(name);
      if (const std::int64_t size = footprint(nodes_[slot].tensor).bytes(); std::ssize(bytes) != size) {
        reject("graph: {} bytes are given for {}, but its footprint has {}", bytes.size(), name, size);
      }
      values_[slot] = bytes;
    }
  }

  const Bytes& value(std::size_t slot) const { return values_.at(slot); }

  Measurement check_step(std::size_t index) {
    const GraphStep& step = built_.schedule.steps[index];
    const std::vector<std::size_t>& slots = built_.schedule.operands[index];
    HostData data;
    const std::span<const Operand> operands = step.problem.operands();
    for (std::size_t at = 0; at < slots.size(); ++at) {
      const Slot& slot = built_.schedule.slots[slots[at]];
      if (!operands[at].output && !values_.contains(slot.base))
        values_[slot.base] = random_operand(step.problem, operands[at], nodes_[slot.base].tensor, slot.base + 1);
      const std::span<std::byte> bytes = bytes_of(slot);
      if (element_count(operands[at].tensor) != 0) data[operands[at].name].assign(bytes.begin(), bytes.end());
    }
    Measurement result = built_.device.verify(*step.plan, &data);
    for (std::size_t at = 0; at < slots.size(); ++at) {
      // Between an output's elements, where other pieces of a concatenation lie, all bits come back set.
      const std::span<std::byte> bytes = bytes_of(built_.schedule.slots[slots[at]]);
      if (operands[at].output) std::ranges::transform(bytes, data[operands[at].name], bytes.begin(), std::bit_and<>());
    }
    if (!result.ok()) result.reason = fmt::format("{}: {}", label_of(step), result.reason);
    return result;
  }

  /// The name of the first output in which a whole run differs from the steps; empty if none does.
  std::string differing_output(const GraphPlan& plan) const {
    std::map<std::size_t, Buffer> buffers;
    Pointers pointers;
    for (const auto& [slot, bytes] : values_) {
      if (built_.schedule.slots[slot].home != Slot::Home::caller) continue;
      Bytes padded(margin(slot) + bytes.size(), unwritten);
      if (!nodes_[slot].output) std::ranges::copy_backward(bytes, padded.end());
      const Buffer& buffer = buffers[slot] = upload(padded);
      const std::int64_t origin = margin(slot) - footprint(nodes_[slot].tensor).begin;
      pointers[*nodes_[slot].declared.id] = static_cast<std::byte*>(buffer.data()) + origin;
    }
    const Buffer workspace = upload(Bytes(plan.workspace_bytes(), unwritten));
    const GraphPlan ready = plan.prepare(pointers);
    ready.execute(pointers, workspace.data());
    built_.device.synchronize();

    for (const auto& [slot, buffer] : buffers) {
      if (!nodes_[slot].output) continue;
      Bytes actual(buffer.size());
      buffer.download(actual.data(), actual.size());
      if (!std::ranges::equal(std::span(actual).subspan(margin(slot)), value(slot))) return nodes_[slot].name();
    }
    return {};
  }

 private:
  /// The bytes before a tensor's footprint that leave its element 0 aligned.
  std::int64_t margin(std::size_t slot) const { return footprint(nodes_[slot].tensor).begin & (full_alignment - 1); }

  Buffer upload(const Bytes& bytes) const {
    Buffer buffer = built_.device.allocate(bytes.size());
    buffer.upload(bytes.data(), bytes.size());
    return buffer;
  }

  /// The footprint of a slot, among the bytes of its base.
  std::span<std::byte> bytes_of(const Slot& slot) {
    const Footprint whole = footprint(built_.schedule.slots[slot.base].tensor);
    const Footprint part = footprint(slot.tensor);
    Bytes& bytes = values_.try_emplace(slot.base, whole.bytes(), unwritten).first->second;
    return part.bytes() == 0 ? std::span<std::byte>()
                             : std::span(bytes).subspan(slot.offset + part.begin - whole.begin, part.bytes());
  }

  const BuiltGraph& built_;
  std::span<const GraphNode> nodes_;
  std::map<std::size_t, Bytes> values_;  ///< Of each slot that is a base.
};

}  // namespace

Measurement GraphPlan::verify(HostData* data) const try {
  Verification verification(*built_, data);
  bool repeatable = true;
  for (std::size_t index = 0; index < steps().size(); ++index) {
    if (Measurement result = verification.check_step(index); !result.ok()) return result;
    repeatable &= !steps()[index].plan->candidate().estimate.traits.nondeterministic;
  }
  if (const std::string output = verification.differing_output(*this); !output.empty() && repeatable) {
    return {.outcome = Outcome::wrong_result, .reason = output + " is not what the steps give one by one"};
  }
  for (const TensorId id : graph().outputs()) {
    if (data == nullptr || !data->contains(graph().name(id))) continue;
    (*data)[graph().name(id)] = verification.value(built_->schedule.graph.index_of(id));
  }
  return {.workspace_bytes = workspace_bytes()};
} catch (const std::bad_alloc&) {
  fail(ErrorCode::out_of_memory, "graph: the host has too little memory for a copy of each tensor");
}

}  // namespace strop
