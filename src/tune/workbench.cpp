#include "tune/workbench.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "problem/fail.hpp"
#include "strop/names.hpp"
#include "strop/plugin/element.hpp"
#include "tune/rule.hpp"

namespace strop::detail {
namespace {

/// Large tensors repeat their random values with this period. It is prime, so that no stride lines up with it.
constexpr std::int64_t random_period = 131'071;
constexpr std::size_t most_sets = 1024;
/// Rotation yields to this bound on a loop's length, for kernels so slow that the cache does not matter.
constexpr double longest_loop_us = 20'000;

std::vector<std::byte> random_values(const Tensor& tensor, std::size_t seed) {
  const std::int64_t count = std::min(random_period, footprint(tensor).bytes() / size_of(tensor.dtype));
  std::vector<std::byte> bytes(count * size_of(tensor.dtype));
  std::mt19937 generator(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (std::int64_t index = 0; index < count; ++index) {
    plugin::store_element(tensor.dtype, bytes.data(), index, uniform(generator));
  }
  return bytes;
}

std::size_t launch_count(std::size_t sets, double kernel_us, double duration_us) {
  const auto fitting = [kernel_us](double us) { return static_cast<std::size_t>(us / std::max(kernel_us, 1.0)) + 1; };
  return std::min((fitting(duration_us) + sets - 1) / sets * sets, std::max(fitting(longest_loop_us), std::size_t{1}));
}

}  // namespace

Workbench::Workbench(std::shared_ptr<const Processor> processor, Problem problem, const Family& reference,
                     const HostData* given)
    : processor_(std::move(processor)), problem_(std::move(problem)), stream_(processor_->create_stream()) {
  for (const auto& [name, tensor, output] : problem_.operands()) {
    const GuardedArray& array = operands_.emplace_back(processor_, tensor, 1, stream());
    if (output) {
      output_ = operands_.size() - 1;
    } else if (given != nullptr && given->contains(name)) {
      const std::vector<std::byte>& bytes = given->at(name);
      if (std::ssize(bytes) != footprint(tensor).bytes()) {
        reject("{}: {} bytes are given for {}, but its footprint has {}", problem_.operation(), bytes.size(), name,
               footprint(tensor).bytes());
      }
      array.write(bytes);
    } else {
      array.tile(random_values(tensor, operands_.size()));
    }
  }
  compute_reference(reference);
}

Workbench::Call Workbench::call_on(const std::vector<GuardedArray>& operands, std::size_t set) const {
  Call call;
  for (const GuardedArray& operand : operands) call.tensors.push_back(operand.origin(set));
  for (const Scalar& scalar : problem_.scalars()) call.scalars.push_back(scalar.value);
  return call;
}

void Workbench::compute_reference(const Family& reference) {
  const GuardedArray& output = operands_[output_];
  const int element = size_of(problem_.operands()[output_].tensor.dtype);
  const auto mirror = [&](Buffer& buffer) {
    buffer = Buffer(processor_, output.slot_bytes() / element * sizeof(float));
    processor_->fill(buffer.data(), GuardedArray::poison_byte, buffer.size(), stream());
    return static_cast<float*>(buffer.data()) + (output.origin() - output.slot()) / element;
  };
  Call call = call_on(operands_, 0);
  call.tensors[output_] = mirror(expected_);
  call.tensors.push_back(mirror(magnitude_));

  const Task task(processor_, reference_problem(problem_));
  const auto kernel = reference.build(task, reference.space(task).at(0));
  kernel->run(call.arguments(nullptr, nullptr, stream()));
  processor_->synchronize(stream());
}

Measurement Workbench::check(const Kernel& kernel) const {
  const GuardedArray workspace(processor_, kernel.workspace_bytes(), 1, stream());
  const GuardedArray prepared(processor_, kernel.prepared_bytes(), 1, stream());
  const Call call = call_on(operands_, 0);
  const strop_arguments arguments = call.arguments(prepared.origin(), workspace.origin(), stream());
  operands_[output_].poison();
  kernel.prepare(arguments);
  const double us = Recording(*processor_, stream(), [&] { kernel.run(arguments); }).replay();

  Measurement result = compare();
  if (result.ok() && !(workspace.guards_intact() && prepared.guards_intact())) {
    result = {.outcome = Outcome::out_of_bounds, .reason = "writes outside its workspace or prepared buffer"};
  }
  result.us = us;
  result.workspace_bytes = kernel.workspace_bytes();
  return result;
}

Measurement Workbench::compare() const {
  const auto& [name, tensor, is_output] = problem_.operands()[output_];
  const GuardedArray& output = operands_[output_];
  const int element = size_of(tensor.dtype);
  const plugin::Tolerance tolerance = tolerance_of(problem_);
  const auto* expected = static_cast<const float*>(expected_.data());
  const auto* magnitude = static_cast<const float*>(magnitude_.data());
  const std::int64_t first = processor_->compare(
      {sizeof(strop_comparison), name_of(tensor.dtype).data(), static_cast<std::int64_t>(output.slot_bytes()) / element,
       output.slot(), expected, magnitude, tolerance.per_magnitude, tolerance.absolute},
      stream());
  if (first < 0) return {};

  alignas(float) std::array<std::byte, sizeof(float)> actual{};
  float wanted = 0;
  std::int32_t magnitude_bits = 0;
  processor_->copy(actual.data(), output.slot() + first * element, element, stream());
  processor_->copy(&wanted, expected + first, sizeof wanted, stream());
  processor_->copy(&magnitude_bits, magnitude + first, sizeof magnitude_bits, stream());
  processor_->synchronize(stream());
  const std::int64_t offset = first - (output.origin() - output.slot()) / element;
  if (magnitude_bits == -1) {
    return {.outcome = Outcome::out_of_bounds, .reason = fmt::format("writes outside {}, at offset {}", name, offset)};
  }
  return {.outcome = Outcome::wrong_result,
          .reason = fmt::format("{} at offset {} is {}, but the reference gives {}", name, offset,
                                plugin::load_element(tensor.dtype, actual.data(), 0), wanted)};
}

const std::vector<Workbench::Call>& Workbench::rotation() {
  if (!rotation_.empty()) return rotation_;
  const auto cache = static_cast<double>(processor_->target().cache_bytes);
  const double wanted = cache == 0 ? 1 : std::max(2.0, std::ceil(2 * cache / std::max(problem_.least_bytes(), 1.0)));
  for (std::size_t sets = std::min(static_cast<std::size_t>(wanted), most_sets); sets > 1; sets /= 2) {
    try {
      for (std::size_t index = 0; index < operands_.size(); ++index) {
        copies_.emplace_back(processor_, problem_.operands()[index].tensor, sets, stream()).replicate(operands_[index]);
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
