#include "check/workbench.hpp"

#include <algorithm>
#include <cmath>

#include "problem/fail.hpp"

namespace strop::detail {
namespace {

constexpr std::size_t most_sets = 1024;
/// Rotation yields to this bound on a loop's length, for kernels so slow that the cache does not matter.
constexpr double longest_loop_us = 20'000;
/// Of a larger input, only the guards are watched.
constexpr std::size_t largest_original = std::size_t{512} << 20U;

std::size_t launch_count(std::size_t sets, double kernel_us, double duration_us) {
  const auto fitting = [kernel_us](double us) { return static_cast<std::size_t>(us / std::max(kernel_us, 1.0)) + 1; };
  return std::min((fitting(duration_us) + sets - 1) / sets * sets, std::max(fitting(longest_loop_us), std::size_t{1}));
}

}  // namespace

Workbench::Workbench(std::shared_ptr<const Processor> processor, Problem problem, std::int64_t guard_bytes)
    : processor_(std::move(processor)),
      problem_(std::move(problem)),
      guard_bytes_(guard_bytes),
      stream_(processor_->create_stream()) {
  for (const Operand& each : problem_.operands())
    operands_.emplace_back(processor_, each.tensor, 1, stream(), guard_bytes_);
}

Workbench::Call Workbench::call_on(const std::vector<GuardedArray>& operands, std::size_t set) const {
  Call call;
  for (const GuardedArray& operand : operands) call.tensors.push_back(operand.origin(set));
  for (const Scalar& scalar : problem_.scalars()) call.scalars.push_back(scalar.value);
  return call;
}

void Workbench::keep_inputs() {
  for (std::size_t index = 0; index < operands_.size(); ++index) {
    const auto& [name, tensor, output] = problem_.operands()[index];
    if (output || operands_[index].slot_bytes() > largest_original) continue;
    try {
      originals_.try_emplace(index, processor_, tensor, 1, stream(), guard_bytes_)
          .first->second.replicate(operands_[index]);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::out_of_memory) throw;
    }
  }
}

std::optional<std::string> Workbench::mend_inputs() const {
  std::optional<std::string> damaged;
  for (std::size_t index = 0; index < operands_.size(); ++index) {
    const auto& [name, tensor, output] = problem_.operands()[index];
    const auto original = originals_.find(index);
    const bool kept = original != originals_.end();
    if (output || (kept ? operands_[index].equals(original->second) : operands_[index].guards_intact())) continue;
    if (kept) operands_[index].replicate(original->second);
    if (!damaged) damaged = name;
  }
  return damaged;
}

Measurement Workbench::check(const Kernel& kernel) const {
  const GuardedArray workspace(processor_, kernel.workspace_bytes(), 1, stream());
  const GuardedArray prepared(processor_, kernel.prepared_bytes(), 1, stream());
  const Call once = call();
  const strop_arguments arguments = once.arguments(prepared.origin(), workspace.origin(), stream());
  reset_outputs();
  kernel.prepare(arguments);
  const double us = Recording(*processor_, stream(), [&] { kernel.run(arguments); }).replay();

  Measurement result = judge_run(workspace, prepared);
  result.us = us;
  result.workspace_bytes = kernel.workspace_bytes();
  return result;
}

Measurement Workbench::check_elsewhere(const Kernel& kernel) const {
  const std::shared_ptr<const Processor>& device = kernel.shared_processor();
  const std::shared_ptr<void> its_stream = device->create_stream();
  const GuardedArray workspace(device, kernel.workspace_bytes(), 1, its_stream.get());
  const GuardedArray prepared(device, kernel.prepared_bytes(), 1, its_stream.get());
  reset_outputs();
  std::vector<GuardedArray> copies;
  for (std::size_t index = 0; index < operands_.size(); ++index) {
    const GuardedArray& copy =
        copies.emplace_back(device, problem_.operands()[index].tensor, 1, its_stream.get(), guard_bytes_);
    device->copy(copy.slot(), operands_[index].slot(), copy.slot_bytes(), its_stream.get());
  }
  const Call once = call_on(copies, 0);
  const strop_arguments arguments = once.arguments(prepared.origin(), workspace.origin(), its_stream.get());
  kernel.prepare(arguments);
  kernel.run(arguments);
  for (std::size_t index = 0; index < operands_.size(); ++index)
    device->copy(operands_[index].slot(), copies[index].slot(), copies[index].slot_bytes(), its_stream.get());
  device->synchronize(its_stream.get());
  return judge_run(workspace, prepared);
}

Measurement Workbench::judge_run(const GuardedArray& workspace, const GuardedArray& prepared) const {
  Measurement result = judge_outputs();
  if (const std::optional<std::string> input = mend_inputs()) {
    result = {.outcome = Outcome::out_of_bounds,
              .reason = fmt::format("writes in or around {}, which is an input", *input)};
  } else if (result.ok() && !(workspace.guards_intact() && prepared.guards_intact())) {
    result = {.outcome = Outcome::out_of_bounds, .reason = "writes outside its workspace or prepared buffer"};
  }
  return result;
}

const std::vector<Workbench::Call>& Workbench::rotation() {
  if (!rotation_.empty()) return rotation_;
  const auto cache = static_cast<double>(processor_->target().cache_bytes);
  const double wanted = cache == 0 ? 1 : std::max(2.0, std::ceil(2 * cache / std::max(problem_.least_bytes(), 1.0)));
  for (std::size_t sets = std::min(static_cast<std::size_t>(wanted), most_sets); sets > 1; sets /= 2) {
    try {
      for (std::size_t index = 0; index < operands_.size(); ++index) {
        copies_.emplace_back(processor_, problem_.operands()[index].tensor, sets, stream(), guard_bytes_)
            .replicate(operands_[index]);
      }
      for (std::size_t set = 0; set < sets; ++set) rotation_.push_back(call_on(copies_, set));
      return rotation_;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::out_of_memory) throw;
      copies_.clear();
    }
  }
  return rotation_ = {call_on(operands_, 0)};
}

Workbench::Loop::Loop(Workbench& bench, const Kernel& kernel, double kernel_us, double duration_us)
    : launches_(launch_count(bench.rotation().size(), kernel_us, duration_us)),
      workspace_(bench.processor_, kernel.workspace_bytes(), 1, bench.stream()),
      prepared_(bench.processor_, kernel.prepared_bytes(), bench.rotation_.size(), bench.stream()),
      recording_(*bench.processor_, bench.stream(), [this, &bench, &kernel] {
        for (std::size_t launch = 0; launch < launches_; ++launch) {
          const std::size_t set = launch % bench.rotation_.size();
          kernel.run(bench.rotation_[set].arguments(prepared_.origin(set), workspace_.origin(), bench.stream()));
        }
      }) {
  kernel.prepare(bench.rotation_.front().arguments(prepared_.origin(), nullptr, bench.stream()));
  prepared_.replicate(prepared_);
}

}  // namespace strop::detail
