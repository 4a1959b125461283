#include "strop/plan.hpp"

#include <array>

#include "dispatch/choice.hpp"
#include "problem/fail.hpp"
#include "problem/layout.hpp"
#include "problem/problem_data.hpp"
#include "strop/names.hpp"

namespace strop {
namespace {

using namespace detail;

using Addresses = std::array<void*, max_operands>;

void check_buffer(const Problem& problem, std::string_view name, const void* data, std::size_t bytes, int alignment) {
  if (bytes == 0) return;
  if (data == nullptr) reject("{}: {} is null, but the plan needs its {} bytes", problem.operation(), name, bytes);
  if (alignment_of(data) < alignment) {
    reject("{}: {} is aligned to {} bytes, but the plan was made for {}", problem.operation(), name, alignment_of(data),
           alignment);
  }
}

Addresses bind_operands(const Problem& problem, const Choice& choice, std::span<const Binding> bindings) {
  const std::span<const Operand> operands = problem.operands();
  Addresses addresses{};
  for (const auto& [name, data] : bindings) {
    if (data == nullptr) continue;
    const Operand* operand = problem.find(name);
    if (operand == nullptr) reject("{}: {} is given, but the plan was made without it", problem.operation(), name);
    addresses[operand - operands.data()] = const_cast<void*>(data);
  }
  for (std::size_t slot = 0; slot < operands.size(); ++slot) {
    const bool replaced =
        choice.kernel->prepared_bytes() != 0 && operands[slot].name == problem.data().schema->preparable();
    if (replaced && addresses[slot] == nullptr) continue;
    check_buffer(problem, operands[slot].name, addresses[slot], choice.footprints[slot].bytes(),
                 operands[slot].tensor.alignment);
  }
  return addresses;
}

void check_overlaps(const Problem& problem, const Choice& choice, const Addresses& addresses) {
  const std::span<const Operand> operands = problem.operands();
  const std::string_view in_place = problem.data().schema->in_place();
  for (std::size_t out = 0; out < operands.size(); ++out) {
    if (!operands[out].output) continue;
    for (std::size_t in = 0; in < operands.size(); ++in) {
      if (in == out || !intersect(addresses[out], choice.footprints[out], addresses[in], choice.footprints[in]))
        continue;
      const Tensor& output = operands[out].tensor;
      const Tensor& input = operands[in].tensor;
      const bool same =
          addresses[in] == addresses[out] && input.dtype == output.dtype && input.strides == output.strides;
      if ((same && operands[in].name == in_place) || interleaved(output, addresses[out], input, addresses[in]))
        continue;
      if (in_place.empty()) reject("{}: {} overlaps {}", problem.operation(), operands[out].name, operands[in].name);
      reject("{}: {} overlaps {}, but only {} may share an output's memory, and then element for element",
             problem.operation(), operands[out].name, operands[in].name, in_place);
    }
  }
}

/// What a run writes must lie clear of the workspace and of the prepared weights, and what it reads of the workspace.
void check_scratch(const Problem& problem, const Choice& choice, const Addresses& addresses, const void* workspace,
                   const void* prepared) {
  const std::size_t bytes = choice.kernel->workspace_bytes();
  const std::size_t prepared_bytes = choice.kernel->prepared_bytes();
  check_buffer(problem, "the workspace", workspace, bytes, full_alignment);
  check_buffer(problem, "prepared (see Plan::prepare)", prepared, prepared_bytes, full_alignment);
  if (intersect(workspace, reach_of(bytes), prepared, reach_of(prepared_bytes))) {
    reject("{}: the workspace's {} bytes overlap the prepared buffer", problem.operation(), bytes);
  }
  const std::span<const Operand> operands = problem.operands();
  for (std::size_t slot = 0; slot < operands.size(); ++slot) {
    if (intersect(workspace, reach_of(bytes), addresses[slot], choice.footprints[slot])) {
      reject("{}: the workspace's {} bytes overlap {}", problem.operation(), bytes, operands[slot].name);
    }
    if (operands[slot].output &&
        intersect(prepared, reach_of(prepared_bytes), addresses[slot], choice.footprints[slot])) {
      reject("{}: {} overlaps the prepared buffer", problem.operation(), operands[slot].name);
    }
  }
}

std::array<double, max_scalars> bind_scalars(const Problem& problem, std::span<const Scalar> given) {
  const std::span<const Scalar> scalars = problem.scalars();
  std::array<double, max_scalars> values{};
  std::ranges::transform(scalars, values.begin(), &Scalar::value);
  for (const auto& [name, value] : given) {
    const auto found = std::ranges::find(scalars, name, &Scalar::name);
    if (found == scalars.end())
      reject("{}: {} is {}, but the plan was made without it", problem.operation(), name, value);
    values[found - scalars.begin()] = value;
  }
  return values;
}

}  // namespace

detail::Choice::Choice(const Problem& problem, Candidate candidate, Source source, std::shared_ptr<const Kernel> kernel)
    : candidate(std::move(candidate)), source(source), kernel(std::move(kernel)) {
  for (const Operand& operand : problem.operands()) footprints.push_back(footprint(operand.tensor));
}

std::string_view name_of(Source source) {
  return name_in(std::to_array<std::string_view>({"database", "heuristic", "priority", "named"}), source);
}

Plan::Plan(Problem problem, std::shared_ptr<const Choice> choice)
    : problem_(std::move(problem)), choice_(std::move(choice)) {}

const Candidate& Plan::candidate() const { return choice_->candidate; }
Source Plan::source() const { return choice_->source; }
std::size_t Plan::workspace_bytes() const { return choice_->kernel->workspace_bytes(); }
std::size_t Plan::prepared_bytes() const { return choice_->kernel->prepared_bytes(); }

void Plan::prepare(const void* weights, void* buffer, Stream stream) const {
  if (prepared_bytes() == 0) return;
  const Operand* operand = problem_.find(problem_.data().schema->preparable());
  const std::size_t slot = operand - problem_.operands().data();
  check_buffer(problem_, operand->name, weights, choice_->footprints[slot].bytes(), operand->tensor.alignment);
  check_buffer(problem_, "the prepared buffer", buffer, prepared_bytes(), full_alignment);
  if (intersect(weights, choice_->footprints[slot], buffer, reach_of(prepared_bytes()))) {
    reject("{}: the prepared buffer overlaps {}", problem_.operation(), operand->name);
  }
  Addresses addresses{};
  addresses[slot] = const_cast<void*>(weights);
  const auto scalars = bind_scalars(problem_, {});
  choice_->kernel->prepare({sizeof(strop_arguments), addresses.data(), scalars.data(), buffer, nullptr, stream});
}

void Plan::run(const UnaryArguments& arguments, void* workspace, Stream stream) const {
  run(Arguments{std::to_array<Binding>({{"x", arguments.x}, {"y", arguments.y}})}, workspace, stream);
}

void Plan::run(const Arguments& arguments, void* workspace, Stream stream) const {
  const Addresses addresses = bind_operands(problem_, *choice_, arguments.operands);
  const auto scalars = bind_scalars(problem_, arguments.scalars);
  check_overlaps(problem_, *choice_, addresses);
  check_scratch(problem_, *choice_, addresses, workspace, arguments.prepared);
  choice_->run({sizeof(strop_arguments), addresses.data(), scalars.data(), const_cast<void*>(arguments.prepared),
                workspace, stream});
}

}  // namespace strop
