// Gives each step of a schedule its plan, and each tensor its place.
#include <array>
#include <chrono>
#include <ranges>
#include <set>
#include <unordered_set>

#include "dispatch/dispatcher.hpp"
#include "graph/arena.hpp"
#include "graph/built_graph.hpp"
#include "graph/step.hpp"
#include "problem/fail.hpp"
#include "problem/problem_data.hpp"
#include "runtime/parallel.hpp"
#include "search/search.hpp"

namespace strop::detail {
namespace {

std::size_t bytes_of(const Slot& slot) { return footprint(slot.tensor).bytes(); }

/// The slot of the step's output, and that of an input which it may overwrite element for element.
std::optional<std::pair<std::size_t, std::size_t>> overwritable(const Schedule& schedule, std::size_t step) {
  const Problem& problem = schedule.steps[step].problem;
  const Schema& schema = *problem.data().schema;
  const std::span<const Operand> operands = problem.operands();
  const auto input = std::ranges::find(operands, schema.in_place(), &Operand::name);
  const auto output = std::ranges::find(operands, schema.main_output(), &Operand::name);
  if (input == operands.end() || input->tensor.dtype != output->tensor.dtype ||
      input->tensor.shape != output->tensor.shape || input->tensor.strides != output->tensor.strides)
    return std::nullopt;
  const std::vector<std::size_t>& slots = schedule.operands[step];
  const Slot& from = schedule.slots[slots[input - operands.begin()]];
  const Slot& to = schedule.slots[slots[output - operands.begin()]];
  const auto base_of = [&](std::size_t slot) { return schedule.slots[slot].base; };
  if (from.home != Slot::Home::workspace || to.home != from.home || from.offset != 0 || to.offset != 0 ||
      bytes_of(schedule.slots[from.base]) != bytes_of(schedule.slots[to.base]) ||
      std::ranges::count(slots, from.base, base_of) != 1)
    return std::nullopt;
  return std::pair(to.base, from.base);
}

// A CPU reads every cache line that it writes, so there a step overwrites an input that nothing else needs.
Arena place_intermediates(BuiltGraph& built) {
  const Schedule& schedule = built.schedule;
  std::vector<std::size_t> last_uses(schedule.slots.size());
  for (std::size_t step = 0; step < schedule.steps.size(); ++step) {
    for (const std::size_t operand : schedule.operands[step]) last_uses[schedule.slots[operand].base] = step;
  }
  std::vector<Lifetime> lifetimes;
  std::map<std::size_t, std::size_t> blocks;  // By slot.
  for (std::size_t step = 0; step < schedule.steps.size(); ++step) {
    const auto pair = built.device.id() == "cpu" ? overwritable(schedule, step) : std::nullopt;
    if (pair && last_uses[pair->second] == step && blocks.contains(pair->second))
      blocks.try_emplace(pair->first, blocks.at(pair->second));
    for (const std::size_t operand : schedule.operands[step]) {
      const std::size_t slot = schedule.slots[operand].base;
      if (schedule.slots[slot].home != Slot::Home::workspace) continue;
      const auto [block, fresh] = blocks.try_emplace(slot, lifetimes.size());
      if (fresh) lifetimes.push_back({bytes_of(schedule.slots[slot]), step, step});
      lifetimes[block->second].last = step;
    }
  }
  Arena arena(schedule.steps.size(), lifetimes);
  built.offsets.resize(schedule.slots.size());
  for (const auto& [slot, block] : blocks) built.offsets[slot] = arena.offset(block);
  return arena;
}

/// What is left of the workspace limit for each kernel's own use.
std::size_t scratch_limit(std::size_t limit, const Arena& intermediates) {
  if (limit == PlanOptions{}.workspace_limit) return limit;
  if (intermediates.bytes() > limit) {
    fail(ErrorCode::unsupported, "graph: its intermediates need {} bytes of workspace, but the limit is {}",
         intermediates.bytes(), limit);
  }
  return (limit - intermediates.bytes()) / Arena::alignment * Arena::alignment;
}

/// Finds the plans of a graph's steps, of which many have the same problem.
class StepPlanner {
 public:
  StepPlanner(const Device& device, const PlanOptions& options, const Saved& saved)
      : dispatcher_(device.dispatcher()), options_(options), saved_(saved.kernels) {}

  void plan(std::vector<GraphStep>& steps) const {
    std::array<std::unordered_map<Problem, const GraphStep*, ProblemHash>, 2> first_of_kind;
    std::vector<GraphStep*> distinct;
    std::vector<const GraphStep*> models;
    for (GraphStep& step : steps) {
      const auto [first, fresh] = first_of_kind[step.once ? 1 : 0].try_emplace(step.problem, &step);
      if (fresh) distinct.push_back(&step);
      models.push_back(first->second);
    }
    // Timing needs the device to itself, and a caller's function need not be thread-safe.
    if (options_.select == Select::tune || options_.heuristic) {
      plan_in_turn(distinct);
    } else {
      plan_at_once(distinct);
    }
    for (std::size_t index = 0; index < steps.size(); ++index) {
      steps[index].plan = Plan(steps[index].problem, models[index]->plan->shared_choice());
    }
  }

 private:
  Plan plan_of(const GraphStep& step, const PlanOptions& options) const try {
    if (const auto saved = saved_.find(step.problem.key()); saved != saved_.end()) {
      if (auto plan = restore_plan(dispatcher_, step.problem, options, saved->second)) return *std::move(plan);
    }
    return dispatcher_.plan(step.problem, options);
  } catch (const Error& error) {
    fail(error.code(), "graph: {}: {}", label_of(step), error.what());
  }

  /// A program such as `log(a - b)` is not finite on the data of a search, so none of its kernels can be checked.
  Plan searched_plan_of(const GraphStep& step, PlanOptions options) const try {
    return plan_of(step, options);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument || step.problem.data().attribute("program") == nullptr) throw;
    validate(options.budget);
    options.select = Select::automatic;
    Plan plan = plan_of(step, options);
    dispatcher_.library().settings->log.warn(fmt::format("{}; it runs untuned", error.what()));
    return plan;
  }

  /// Each search gets an even share of the time that is left.
  void plan_in_turn(std::span<GraphStep* const> steps) const {
    const auto start = std::chrono::steady_clock::now();
    auto searches = std::ranges::count(steps, false, &GraphStep::once);
    for (GraphStep* step : steps) {
      PlanOptions options = options_for(*step, options_);
      if (std::optional<double>& seconds = options.budget.seconds; seconds > 0.0 && !step->once) {
        const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
        seconds = std::max(0.0, *seconds - spent.count()) / static_cast<double>(searches--);
      }
      step->plan = searched_plan_of(*step, options);
    }
  }

  /// Compiles side by side, and throws the error of the first step that has one.
  void plan_at_once(std::span<GraphStep* const> steps) const {
    std::vector<std::exception_ptr> errors(steps.size());
    for_each_index(steps.size(), [&](std::size_t index) {
      try {
        steps[index]->plan = plan_of(*steps[index], options_for(*steps[index], options_));
      } catch (const Error&) {
        errors[index] = std::current_exception();
      }
    });
    for (const std::exception_ptr& error : errors) {
      if (error) std::rethrow_exception(error);
    }
  }

  Dispatcher& dispatcher_;
  const PlanOptions& options_;
  const std::map<std::string, SavedKernel>& saved_;
};

void place_the_rest(BuiltGraph& built, Arena workspace) {
  const Schedule& schedule = built.schedule;
  Arena prepared(1);
  std::set<std::size_t> placed;
  for (std::size_t index = 0; index < schedule.steps.size(); ++index) {
    const GraphStep& step = schedule.steps[index];
    for (const std::size_t operand : schedule.operands[index]) {
      const std::size_t slot = schedule.slots[operand].base;
      if (schedule.slots[slot].home == Slot::Home::prepared && placed.insert(slot).second)
        built.offsets[slot] = prepared.add({bytes_of(schedule.slots[slot]), 0, 0});
    }
    built.memory.push_back({.scratch = workspace.add({step.plan->workspace_bytes(), index, index}),
                            .prepared = prepared.add({step.plan->prepared_bytes(), 0, 0})});
  }
  built.workspace_bytes = workspace.bytes();
  built.prepared_bytes = prepared.bytes();
}

void list_callers_slots(BuiltGraph& built) {
  const Schedule& schedule = built.schedule;
  std::set<std::size_t> for_prepare;
  std::set<std::size_t> for_execute;
  for (std::size_t index = 0; index < schedule.steps.size(); ++index) {
    const GraphStep& step = schedule.steps[index];
    for (std::size_t operand = 0; operand < schedule.operands[index].size(); ++operand) {
      const std::size_t slot = schedule.slots[schedule.operands[index][operand]].base;
      built.has_constants |= schedule.slots[slot].tensor.constant;
      if (schedule.slots[slot].home != Slot::Home::caller) continue;
      (step.once || is_prepared(step, operand) ? for_prepare : for_execute).insert(slot);
    }
  }
  built.for_prepare.assign(for_prepare.begin(), for_prepare.end());
  built.for_execute.assign(for_execute.begin(), for_execute.end());
}

/// An input that a step only updates, and that no later step reads, need not be copied to the output.
void list_updated_inputs(BuiltGraph& built) {
  const Schedule& schedule = built.schedule;
  for (std::size_t index = 0; index < schedule.steps.size(); ++index) {
    const std::vector<std::size_t>& slots = schedule.operands[index];
    const auto is_callers = [&](std::size_t slot) {
      return schedule.slots[slot].home == Slot::Home::caller && schedule.slots[slot].base == slot &&
             !schedule.slots[slot].tensor.constant;
    };
    built.updated.erase(schedule.slots[slots.front()].base);
    if (schedule.steps[index].problem.data().schema->updates && is_callers(slots.front()) && is_callers(slots.back()) &&
        schedule.slots[slots.front()].tensor.strides == schedule.slots[slots.back()].tensor.strides)
      built.updated[slots.front()] = slots.back();
    for (const std::size_t slot : std::span(slots).subspan(1)) built.updated.erase(schedule.slots[slot].base);
  }
}

/// What the estimates alone say, so that a graph has the same steps before it is tuned and after.
Judge judge_for(const Device& device, PlanOptions options) {
  options.select = Select::heuristic;
  return Judge([&dispatcher = device.dispatcher(), options](std::span<const Problem> problems) {
    std::vector<std::optional<double>> times(problems.size());
    const auto estimate = [&](std::size_t index) {
      const auto choice = dispatcher.foresee(problems[index], options_for({"", {}, problems[index]}, options));
      if (choice) times[index] = choice->first.estimate.us;
    };
    if (options.heuristic) {
      std::ranges::for_each(std::views::iota(std::size_t{0}, problems.size()), estimate);
    } else {
      for_each_index(problems.size(), estimate);
    }
    return times;
  });
}

/// Whether each step that fusion could have left without a kernel has one.
bool is_served(const Schedule& schedule, const Device& device, const PlanOptions& options, const Saved& saved) {
  const bool bound =
      !options.kernel.empty() || options.kernel_set || options.heuristic || options.engines == Engines::vendor;
  std::unordered_set<Problem, ProblemHash> seen;
  return std::ranges::all_of(schedule.steps, [&](const GraphStep& step) {
    const Schema& schema = *step.problem.data().schema;
    const bool extended =
        std::ranges::any_of(step.problem.operands(),
                            [&](const Operand& each) { return schema.operand(each.name)->extension; }) ||
        std::ranges::any_of(step.problem.attributes(),
                            [&](const Attribute& each) { return schema.attribute(each.name)->extension; });
    if (!(extended || (bound && schema.product)) || !seen.insert(step.problem).second) return true;
    if (extended && !saved.kernels.empty() && !saved.kernels.contains(step.problem.key())) return false;
    try {
      return device.dispatcher().foresee(step.problem, options_for(step, options)).has_value();
    } catch (const Error&) {
      return false;  // If the options are at fault, the last schedule's steps will say so.
    }
  });
}

}  // namespace

bool is_prepared(const GraphStep& step, std::size_t operand) {
  return step.problem.operands()[operand].name == step.problem.data().schema->preparable() &&
         step.plan->prepared_bytes() != 0;
}

Schedule schedule_for(const Graph& graph, const Device& device, const PlanOptions& options, Fusion fusion,
                      const Saved& saved) {
  if (fusion == Fusion::off) return schedule_of(graph.data(), Fusing::nothing);
  const std::optional<Judge> judge = saved.kernels.empty() ? std::optional(judge_for(device, options))
                                     : saved.choices       ? std::optional(Judge(*saved.choices))
                                                           : std::nullopt;
  for (const auto& [rewrites, fusing] :
       {std::pair{true, Fusing::programs}, {true, Fusing::formulas}, {false, Fusing::programs}}) {
    if (rewrites && !judge) continue;
    Schedule schedule = schedule_of(graph.data(), fusing, rewrites ? judge : std::nullopt);
    if (is_served(schedule, device, options, saved)) return schedule;
  }
  return schedule_of(graph.data(), Fusing::formulas);
}

GraphPlan build_graph(const Graph& graph, const Device& device, const PlanOptions& options, Fusion fusion,
                      const Saved& saved, Limited limited) {
  device.dispatcher().processor()->require_device();
  const auto built = std::make_shared<BuiltGraph>(
      BuiltGraph{graph, device, fusion, schedule_for(graph, device, options, fusion, saved)});
  Arena workspace = place_intermediates(*built);
  PlanOptions each = options;
  if (limited == Limited::graph) each.workspace_limit = scratch_limit(options.workspace_limit, workspace);
  StepPlanner(device, each, saved).plan(built->schedule.steps);
  place_the_rest(*built, std::move(workspace));
  list_callers_slots(*built);
  list_updated_inputs(*built);
  return GraphPlan(built);
}

}  // namespace strop::detail
