#include "dispatch/witness.hpp"

#include <cstring>

#include "check/elements.hpp"
#include "check/operation_bench.hpp"
#include "problem/fail.hpp"

namespace strop::detail {

const Family& reference_for(const Problem& problem, std::string_view platform, std::span<const Family> families) {
  for (const Family& family : families) {
    const bool serves = std::ranges::count(family.info().operations, problem.operation()) != 0;
    if (family.info().platform == platform && family.is_reference() && serves && family.undeclared(problem).empty())
      return family;
  }
  fail(ErrorCode::unsupported, "{}: {} has no reference to check a kernel against", problem.operation(), platform);
}

Measurement Witness::run(const Problem& problem, const Kernel& kernel, const HostData& given,
                         const Deadline& deadline) const {
  const Family& reference = reference_for(problem, "cpu", families_);
  const OperationBench bench(
      std::make_shared<Processor>(reference.plugin(), 0, ""), problem, reference, &given,
      [&] { return !deadline.passed(); }, OperationBench::Results::any);
  return bench.check_elsewhere(kernel);
}

Measurement Witness::check(const Problem& problem, const Kernel& kernel, const Deadline& deadline) const {
  return run(problem, kernel, {}, deadline);
}

Measurement Witness::check_with_nan(const Problem& problem, const Kernel& kernel) const {
  const auto& [name, tensor, output] = problem.operands().front();
  if (output || !is_compute_type(tensor.dtype) || element_count(tensor) == 0 ||
      domain_of(problem, name) != Domain::any_sign)
    return {};
  const int size = size_of(tensor.dtype);
  std::vector<std::byte> bytes(footprint(tensor).bytes());
  const std::vector<std::byte> pattern = random_pattern(tensor.dtype, std::ssize(bytes) / size, 1);
  for (std::size_t at = 0; at < bytes.size(); ++at) bytes[at] = pattern[at % pattern.size()];
  const double nan = std::numeric_limits<double>::quiet_NaN();
  std::memcpy(&bytes[bytes.size() / size / 2 * size], encode_values(tensor.dtype, std::span(&nan, 1)).data(), size);
  return run(problem, kernel, {{name, std::move(bytes)}}, Deadline());
}

}  // namespace strop::detail
