#include "strop/graph_plan.hpp"

#include <memory_resource>

#include "dispatch/choice.hpp"
#include "graph/built_graph.hpp"
#include "graph/overlap.hpp"
#include "graph/step.hpp"
#include "problem/fail.hpp"
#include "problem/layout.hpp"
#include "problem/problem_data.hpp"

namespace strop {
namespace {

using namespace detail;

/// The memory of one call.
class Frame {
 public:
  Frame(const BuiltGraph& built, const Pointers& pointers, void* workspace, const Prepared* prepared)
      : built_(built),
        slots_(built.schedule.slots),
        pointers_(pointers),
        workspace_(static_cast<std::byte*>(workspace)),
        prepared_(prepared) {}

  /// Refuses a call that lacks one of these slots, or in which anything that is written overlaps something else.
  void check(std::span<const std::size_t> needed) const {
    for (const auto& [id, data] : pointers_) {
      const GraphNode& node = built_.graph.data().nodes()[built_.graph.data().index_of(id)];
      if (!node.output && node.kind() != NodeKind::input)
        reject("graph: {} has a pointer, but is no input or output", node.name());
    }
    const Footprint workspace = reach_of(built_.workspace_bytes);
    const std::span<std::byte> buffer = prepared_ != nullptr ? prepared_->buffer : std::span<std::byte>();
    const Footprint prepared = reach_of(buffer.size());
    if (intersect(workspace_, workspace, buffer.data(), prepared)) {
      reject("graph: the workspace overlaps the prepared buffer");
    }
    for (const std::size_t index : needed) {
      const auto& [name, tensor, home, base, offset] = slots_[index];
      const Footprint reach = footprint(tensor);
      if (reach.bytes() != 0 && !pointers_.contains(id_of(index))) {
        reject("graph: {} (id {}) is missing from the pointers", name, id_of(index));
      }
      const void* data = address(index);
      check_address(name, data, reach.bytes(), tensor.alignment);
      if (intersect(data, reach, workspace_, workspace)) reject("graph: {} overlaps the workspace", name);
      if (intersect(data, reach, buffer.data(), prepared)) reject("graph: {} overlaps the prepared buffer", name);
    }
    check_apart(needed);
  }

  static void check_address(std::string_view name, const void* data, std::size_t bytes, int alignment) {
    if (bytes == 0) return;
    if (data == nullptr) reject("graph: {} is null, but has {} bytes", name, bytes);
    if (alignment_of(data) < alignment) {
      reject("graph: {} is aligned to {} bytes, but needs {}", name, alignment_of(data), alignment);
    }
  }

  void prepare_weights(std::size_t index, Stream stream) const {
    const GraphStep& step = built_.schedule.steps[index];
    const std::vector<std::size_t>& slots = built_.schedule.operands[index];
    for (std::size_t operand = 0; operand < slots.size(); ++operand) {
      if (!is_prepared(step, operand)) continue;
      naming([&] { return label_of(step); },
             [&] { step.plan->prepare(address(slots[operand]), prepared_weights(index), stream); });
    }
  }

  /// The placement keeps a step's operands apart, so nothing is left to check.
  void run(std::size_t index, Stream stream) const {
    const GraphStep& step = built_.schedule.steps[index];
    const std::vector<std::size_t>& slots = built_.schedule.operands[index];
    std::array<void*, max_operands> addresses{};
    for (std::size_t operand = 0; operand < slots.size(); ++operand) {
      if (!is_prepared(step, operand)) addresses[operand] = address(slots[operand]);
    }
    run_step(step, addresses, prepared_weights(index), workspace_ + built_.memory[index].scratch, stream);
  }

 private:
  TensorId id_of(std::size_t slot) const { return *built_.schedule.graph.nodes()[slot].declared.id; }
  void* prepared_weights(std::size_t step) const {
    return prepared_ != nullptr ? prepared_->addresses[slots_.size() + step] : nullptr;
  }

  void* address(std::size_t slot) const {
    const auto& [name, tensor, home, base, offset] = slots_[slot];
    if (home == Slot::Home::workspace) return workspace_ + built_.offsets[base] + offset;
    if (home == Slot::Home::prepared) return static_cast<std::byte*>(prepared_->addresses[base]) + offset;
    const auto found = pointers_.find(id_of(base));
    return found != pointers_.end() ? static_cast<std::byte*>(const_cast<void*>(found->second)) + offset : nullptr;
  }

  void check_apart(std::span<const std::size_t> needed) const {
    constexpr std::size_t most_on_stack = 512;
    alignas(Extent) std::array<std::byte, most_on_stack * sizeof(Extent)> stack;
    std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size(), std::pmr::new_delete_resource());
    std::pmr::vector<Extent> extents(&memory);
    extents.reserve(most_on_stack);

    const auto is_output = [&](std::size_t slot) { return built_.schedule.graph.nodes()[slot].output; };
    for (const std::size_t slot : needed) {
      if (is_output(slot)) extents.emplace_back(slots_[slot], address(slot), true);
    }
    std::erase_if(extents, std::mem_fn(&Extent::empty));
    const std::size_t outputs = extents.size();
    sort_extents(extents);
    // Inputs may overlap each other, so only those that reach among the outputs need a closer look.
    for (const std::size_t slot : needed) {
      const auto updated = built_.updated.find(slot);
      if (is_output(slot) || (updated != built_.updated.end() && address(slot) == address(updated->second))) continue;
      const Extent input(slots_[slot], address(slot), false);
      if (meets_any(input, std::span(extents).first(outputs))) extents.push_back(input);
    }
    require_apart(extents);
  }

  const BuiltGraph& built_;
  std::span<const Slot> slots_;
  const Pointers& pointers_;
  std::byte* workspace_;
  const Prepared* prepared_;
};

}  // namespace

void detail::run_step(const GraphStep& step, std::span<void* const> addresses, void* prepared, void* scratch,
                      Stream stream) {
  std::array<double, max_scalars> scalars{};
  std::ranges::transform(step.problem.scalars(), scalars.begin(), &Scalar::value);
  const strop_arguments arguments{sizeof arguments, addresses.data(), scalars.data(), prepared, scratch, stream};
  naming([&] { return label_of(step); }, [&] { step.plan->choice().run(arguments); });
}

const Graph& GraphPlan::graph() const { return built_->graph; }
std::span<const GraphStep> GraphPlan::steps() const { return built_->schedule.steps; }
std::size_t GraphPlan::launches() const { return std::ranges::count(steps(), false, &GraphStep::once); }
std::size_t GraphPlan::workspace_bytes() const { return built_->workspace_bytes; }
std::size_t GraphPlan::prepared_bytes() const { return built_->prepared_bytes; }

std::string GraphPlan::explain() const {
  std::string text = fmt::format("on {}, launches: {}, workspace: {} bytes, prepared: {} bytes\n", built_->device.id(),
                                 launches(), workspace_bytes(), prepared_bytes());
  for (const GraphStep& step : steps()) {
    if (is_routine(step)) continue;
    text += fmt::format("  {}: {} by {} ({}{})\n", label_of(step), step.problem.operation(),
                        step.plan->candidate().name(), name_of(step.plan->source()), step.once ? ", once" : "");
    for (const std::string& note : step.notes) text += fmt::format("    {}\n", note);
  }
  return text;
}

GraphPlan GraphPlan::prepare(const Pointers& pointers, void* buffer, Stream stream) const {
  if (buffer != nullptr) Frame::check_address("the prepared buffer", buffer, prepared_bytes(), full_alignment);
  const auto owner = std::make_shared<Buffer>(built_->device.allocate(buffer == nullptr ? prepared_bytes() : 0));
  auto* const start = static_cast<std::byte*>(buffer != nullptr ? buffer : owner->data());
  const auto prepared = std::make_shared<Prepared>(Prepared{{}, {start, prepared_bytes()}, {owner}});
  for (std::size_t slot = 0; slot < built_->offsets.size(); ++slot) {
    const bool is_there = built_->schedule.slots[slot].home == Slot::Home::prepared;
    prepared->addresses.push_back(is_there ? start + built_->offsets[slot] : nullptr);
  }
  for (const BuiltGraph::StepMemory& memory : built_->memory) prepared->addresses.push_back(start + memory.prepared);

  const Frame frame(*built_, pointers, nullptr, prepared.get());
  frame.check(built_->for_prepare);
  for (std::size_t index = 0; index < steps().size(); ++index) {
    frame.prepare_weights(index, stream);
    if (steps()[index].once) frame.run(index, stream);
  }
  return GraphPlan(built_, prepared);
}

void GraphPlan::execute(const Pointers& pointers, void* workspace, Stream stream) const {
  if (built_->has_constants && !prepared_) {
    reject("graph: it has constants, so only the plan that GraphPlan::prepare returns can execute it");
  }
  Frame::check_address("the workspace", workspace, workspace_bytes(), full_alignment);
  const Frame frame(*built_, pointers, workspace, prepared_.get());
  frame.check(built_->for_execute);
  for (std::size_t index = 0; index < steps().size(); ++index) {
    if (!steps()[index].once) frame.run(index, stream);
  }
}

}  // namespace strop
