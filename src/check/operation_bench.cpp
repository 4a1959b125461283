#include "check/operation_bench.hpp"

#include "check/elements.hpp"
#include "check/sorted.hpp"
#include "problem/fail.hpp"
#include "strop/names.hpp"
#include "strop/plugin/element.hpp"

namespace strop::detail {

OperationBench::OperationBench(std::shared_ptr<const Processor> device, const Problem& solved, const Family& reference,
                               const HostData* given, const Proceed& proceed, Results results)
    : Workbench(std::move(device), solved, GuardedArray::usual_guard_bytes) {
  for (std::size_t index = 0; index < solved.operands().size(); ++index) {
    const auto& [name, tensor, output] = solved.operands()[index];
    if (output) {
      outputs_.push_back(index);
    } else if (given != nullptr && given->contains(name)) {
      take_input(index, given->at(name));
      callers_data_ = true;
    } else {
      make_input(index);
    }
  }
  if (callers_data_ && processor()->target().platform != "cpu")
    tolerance_.per_magnitude += running_sum_allowance(solved);
  compute_reference(reference, proceed);
  for (const auto& [index, expected] : rounded_) {
    if (!callers_data_ && results == Results::finite) require_finite(index);
  }
  keep_inputs();
}

void OperationBench::take_input(std::size_t index, std::span<const std::byte> bytes) const {
  const auto& [name, tensor, output] = problem().operands()[index];
  if (const std::int64_t size = footprint(tensor).bytes(); std::ssize(bytes) != size) {
    reject("{}: {} bytes are given for {}, but its footprint has {}", problem().operation(), bytes.size(), name, size);
  }
  if (domain_of(problem(), name) == Domain::sorted) {
    if (const std::optional<std::int64_t> at = first_out_of_order(tensor, descending(), bytes)) {
      reject("{}: {} must be in {} order, but the key at index {} is {} than the one before it", problem().operation(),
             name, descending() ? "descending" : "ascending", *at, descending() ? "larger" : "smaller");
    }
  }
  operand(index).write(bytes);
}

void OperationBench::make_input(std::size_t index) const {
  const auto& [name, tensor, output] = problem().operands()[index];
  const std::size_t seed = index + 1;
  const Domain domain = domain_of(problem(), name);
  if (domain == Domain::sorted) return operand(index).write(random_sorted(tensor, descending(), seed));
  const std::int64_t count = footprint(tensor).bytes() / size_of(tensor.dtype);
  if (const auto positions = random_positions(problem(), name, tensor.dtype, count, seed))
    return operand(index).tile(*positions);
  if (const auto codes = random_quantised(problem(), name, tensor.dtype, count, seed))
    return operand(index).tile(*codes);
  std::vector<std::byte> pattern =
      (domain == Domain::any_bits ? random_bits : random_pattern)(tensor.dtype, count, seed);
  if (domain == Domain::positive) make_positive(tensor.dtype, pattern);
  if (allows_tf32(problem()) && tensor.dtype == f32) expose_cutting(pattern);
  operand(index).tile(pattern);
}

void OperationBench::compute_reference(const Family& reference, const Proceed& proceed) {
  Call run = call();
  for (const std::size_t index : outputs_) {
    const Tensor& tensor = problem().operands()[index].tensor;
    const bool rounded = is_rounded(problem(), problem().operands()[index]);
    if (!rounded || !is_real(tensor.dtype))
      run.tensors[index] = exact_.try_emplace(index, processor(), tensor, 1, stream()).first->second.origin();
    if (!rounded) continue;
    const GuardedArray& output = operand(index);
    const int element = size_of(tensor.dtype);
    const auto mirror = [&](Buffer& buffer) {
      buffer = Buffer(processor(), output.slot_bytes() / element * sizeof(float));
      processor()->fill(buffer.data(), GuardedArray::poison_byte, buffer.size(), stream());
      return static_cast<float*>(buffer.data()) + (output.origin() - output.slot()) / element;
    };
    if (is_real(tensor.dtype)) run.tensors[index] = mirror(rounded_[index].values);
    run.tensors.push_back(mirror(rounded_[index].magnitudes));
  }

  std::int64_t place = 0;
  const Buffer cursor(processor(), sizeof place);
  processor()->fill(cursor.data(), 0, sizeof place, stream());
  run.tensors.push_back(cursor.data());

  const Problem mirrored = reference_problem(problem(), tolerance_, callers_data_);
  for (const Scalar& added : mirrored.scalars().subspan(run.scalars.size())) run.scalars.push_back(added.value);
  const Task task(processor(), mirrored);
  const auto kernel = reference.build(task, reference.space(task).at(0));
  do {
    kernel->run(run.arguments(nullptr, nullptr, stream()));
    processor()->copy(&place, cursor.data(), sizeof place, stream());
    processor()->synchronize(stream());
  } while (place != 0 && (!proceed || proceed()));
}

// Any kernel would agree with NaN. A value is finite if it lies within the largest f32 of zero. An infinity that the
// program itself holds, as a mask's does, is meant.
void OperationBench::require_finite(std::size_t index) const {
  const Attribute* program = problem().data().attribute("program");
  const bool masks = (program != nullptr && program->text.find("inf") != std::string::npos) ||
                     problem().data().schema->operand(problem().operands()[index].name)->may_be_infinite;
  const auto& [values, magnitudes] = rounded_.at(index);
  const Buffer zeros(processor(), std::min(values.size(), std::size_t{32} << 20U));
  processor()->fill(zeros.data(), 0, zeros.size(), stream());
  for (std::size_t done = 0; done < values.size(); done += zeros.size()) {
    const auto part = [done](const Buffer& buffer) {
      return static_cast<const float*>(buffer.data()) + done / sizeof(float);
    };
    const auto count = static_cast<std::int64_t>(std::min(zeros.size(), values.size() - done) / sizeof(float));
    const strop_comparison comparison{sizeof comparison,
                                      "f32",
                                      count,
                                      part(values),
                                      zeros.data(),
                                      part(magnitudes),
                                      0,
                                      masks ? HUGE_VALF : std::numeric_limits<float>::max()};
    if (processor()->compare(comparison, stream()) < 0) continue;
    reject("{}: on random data the reference's {} is not finite, so no kernel can be checked", problem().operation(),
           problem().operands()[index].name);
  }
}

void OperationBench::reset_outputs() const {
  for (const std::size_t index : outputs_) operand(index).poison();
}

Measurement OperationBench::judge_outputs() const {
  for (const std::size_t index : outputs_) {
    Measurement result = exact_.contains(index) ? judge_exact(index, exact_.at(index)) : judge_rounded(index);
    if (!result.ok()) return result;
  }
  return {};
}

Measurement OperationBench::judge_exact(std::size_t index, const GuardedArray& expected) const {
  const auto& [name, tensor, is_output] = problem().operands()[index];
  const GuardedArray& output = operand(index);
  if (output.equals(expected)) return {};
  if (!output.guards_intact()) return {.outcome = Outcome::out_of_bounds, .reason = "writes outside " + name};
  if (rounded_.contains(index) && is_within_doubt(index, expected)) return {};
  const int element = size_of(tensor.dtype);
  const std::int64_t first = processor()->compare(
      {sizeof(strop_comparison), name_of(tensor.dtype).data(), static_cast<std::int64_t>(output.slot_bytes()) / element,
       output.slot(), expected.slot(), nullptr, 0, 0},
      stream());
  return {.outcome = Outcome::wrong_result,
          .reason = fmt::format("{} at offset {} differs from the reference's", name,
                                first - (output.origin() - output.slot()) / element)};
}

bool OperationBench::is_within_doubt(std::size_t index, const GuardedArray& expected) const {
  const DType dtype = problem().operands()[index].tensor.dtype;
  std::vector<std::byte> actual(expected.slot_bytes());
  std::vector<std::byte> wanted(actual.size());
  std::vector<float> doubts(actual.size() / size_of(dtype));
  processor()->copy(actual.data(), operand(index).slot(), actual.size(), stream());
  processor()->copy(wanted.data(), expected.slot(), wanted.size(), stream());
  processor()->copy(doubts.data(), rounded_.at(index).magnitudes.data(), doubts.size() * sizeof(float), stream());
  processor()->synchronize(stream());
  for (std::size_t at = 0; at < doubts.size(); ++at) {
    const long double distance = std::abs(load_wide(dtype, actual, at) - load_wide(dtype, wanted, at));
    if (distance != 0 && !(distance <= doubts[at])) return false;
  }
  return true;
}

Measurement OperationBench::judge_rounded(std::size_t index) const {
  const auto& [name, tensor, is_output] = problem().operands()[index];
  const GuardedArray& output = operand(index);
  const int element = size_of(tensor.dtype);
  const auto* expected = static_cast<const float*>(rounded_.at(index).values.data());
  const auto* magnitude = static_cast<const float*>(rounded_.at(index).magnitudes.data());
  const std::int64_t first = processor()->compare(
      {sizeof(strop_comparison), name_of(tensor.dtype).data(), static_cast<std::int64_t>(output.slot_bytes()) / element,
       output.slot(), expected, magnitude, tolerance_.per_magnitude, tolerance_.absolute},
      stream());
  // Rounding may bias a caller's data too, and a program or a gate may magnify any bias.
  const bool unbiased = allows_tf32(problem()) && !callers_data_ && index == outputs_.front() &&
                        problem().data().attribute("program") == nullptr &&
                        problem().data().attribute("gated") == nullptr;
  if (first < 0) return unbiased ? judge_bias(index) : Measurement{};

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

Measurement OperationBench::judge_bias(std::size_t index) const {
  constexpr std::size_t most_sampled = 1U << 14U;
  const auto& [name, tensor, is_output] = problem().operands()[index];
  const std::size_t element = size_of(tensor.dtype);
  std::vector<float> expected(std::min(most_sampled, operand(index).slot_bytes() / element));
  std::vector<std::byte> actual(expected.size() * element);
  processor()->copy(actual.data(), operand(index).slot(), actual.size(), stream());
  processor()->copy(expected.data(), rounded_.at(index).values.data(), expected.size() * sizeof(float), stream());
  processor()->synchronize(stream());
  const std::optional<double> bias = excess_bias(problem(), actual, expected);
  if (!bias) return {};
  return {.outcome = Outcome::wrong_result,
          .reason = fmt::format("{} is biased by {:+.2g}%, as when inputs are cut to TF32 and not rounded", name,
                                100 * *bias)};
}

}  // namespace strop::detail
