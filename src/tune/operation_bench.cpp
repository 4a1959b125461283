#include "tune/operation_bench.hpp"

#include "problem/fail.hpp"
#include "strop/names.hpp"
#include "strop/plugin/element.hpp"
#include "tune/elements.hpp"
#include "tune/rule.hpp"

namespace strop::detail {

OperationBench::OperationBench(std::shared_ptr<const Processor> device, const Problem& solved, const Family& reference,
                               const HostData* given)
    : Workbench(std::move(device), solved, GuardedArray::usual_guard_bytes) {
  for (std::size_t index = 0; index < solved.operands().size(); ++index) {
    const auto& [name, tensor, output] = solved.operands()[index];
    const std::int64_t size = footprint(tensor).bytes();
    if (output) {
      output_ = index;
    } else if (given != nullptr && given->contains(name)) {
      const std::vector<std::byte>& bytes = given->at(name);
      if (std::ssize(bytes) != size) {
        reject("{}: {} bytes are given for {}, but its footprint has {}", solved.operation(), bytes.size(), name, size);
      }
      operand(index).write(bytes);
    } else {
      operand(index).tile(random_pattern(tensor.dtype, size / size_of(tensor.dtype), index + 1));
    }
  }
  compute_reference(reference);
  keep_inputs();
}

void OperationBench::compute_reference(const Family& reference) {
  const GuardedArray& output = operand(output_);
  const int element = size_of(problem().operands()[output_].tensor.dtype);
  const auto mirror = [&](Buffer& buffer) {
    buffer = Buffer(processor(), output.slot_bytes() / element * sizeof(float));
    processor()->fill(buffer.data(), GuardedArray::poison_byte, buffer.size(), stream());
    return static_cast<float*>(buffer.data()) + (output.origin() - output.slot()) / element;
  };
  Call run = call();
  run.tensors[output_] = mirror(expected_);
  run.tensors.push_back(mirror(magnitude_));

  const Task task(processor(), reference_problem(problem()));
  const auto kernel = reference.build(task, reference.space(task).at(0));
  kernel->run(run.arguments(nullptr, nullptr, stream()));
  processor()->synchronize(stream());
}

Measurement OperationBench::judge_outputs() const {
  const auto& [name, tensor, is_output] = problem().operands()[output_];
  const GuardedArray& output = operand(output_);
  const int element = size_of(tensor.dtype);
  const plugin::Tolerance tolerance = tolerance_of(problem());
  const auto* expected = static_cast<const float*>(expected_.data());
  const auto* magnitude = static_cast<const float*>(magnitude_.data());
  const std::int64_t first = processor()->compare(
      {sizeof(strop_comparison), name_of(tensor.dtype).data(), static_cast<std::int64_t>(output.slot_bytes()) / element,
       output.slot(), expected, magnitude, tolerance.per_magnitude, tolerance.absolute},
      stream());
  if (first < 0) return {};

  alignas(float) std::array<std::byte, sizeof(float)> actual{};
  float wanted = 0;
  std::int32_t magnitude_bits = 0;
  processor()->copy(actual.data(), output.slot() + first * element, element, stream());
  processor()->copy(&wanted, expected + first, sizeof wanted, stream());
  processor()->copy(&magnitude_bits, magnitude + first, sizeof magnitude_bits, stream());
  processor()->synchronize(stream());
  const std::int64_t offset = first - (output.origin() - output.slot()) / element;
  if (magnitude_bits == -1) {
    return {.outcome = Outcome::out_of_bounds, .reason = fmt::format("writes outside {}, at offset {}", name, offset)};
  }
  return {.outcome = Outcome::wrong_result,
          .reason = fmt::format("{} at offset {} is {}, but the reference gives {}", name, offset,
                                plugin::load_element(tensor.dtype, actual.data(), 0), wanted)};
}

}  // namespace strop::detail
