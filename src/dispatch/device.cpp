#include "strop/device.hpp"

#include <deque>

#include "check/operation_bench.hpp"
#include "check/timing.hpp"
#include "dispatch/dispatcher.hpp"
#include "problem/fail.hpp"
#include "problem/problem_data.hpp"

namespace strop {
namespace {

Measurement check(const detail::Workbench& bench, const Plan& plan) {
  Measurement result = detail::attempt(Outcome::run_failed, [&] { return bench.check(*plan.choice().kernel); });
  result.kernel = plan.candidate().name();
  return result;
}

void require_own(const detail::Dispatcher& dispatcher, const Plan& plan) {
  if (&plan.choice().kernel->processor() != dispatcher.processor().get()) {
    detail::reject("{}: the plan was made on another device or context than this {}", plan.problem().operation(),
                   dispatcher.processor()->id());
  }
}

}  // namespace

const std::string& Device::id() const { return dispatcher_->processor()->id(); }

const Target& Device::target() const { return dispatcher_->processor()->target(); }

Plan Device::plan(const Problem& problem, const PlanOptions& options) const {
  return dispatcher_->plan(problem, options);
}

Plan Device::plan_front(const detail::Front& front, const PlanOptions& options) const {
  return dispatcher_->plan(front, options);
}

Explanation Device::explain(const Problem& problem, const PlanOptions& options) const {
  return dispatcher_->explain(problem, options);
}

bool Device::can_compile() const {
  return std::ranges::none_of(dispatcher_->families(),
                              [](const detail::Family* each) { return each->version().ends_with('+'); });
}

std::vector<Candidate> Device::compile(const Problem& problem, const PlanOptions& options) const {
  return dispatcher_->compile(problem, options);
}

Tuning Device::tune(const Problem& problem, const PlanOptions& options) const {
  return dispatcher_->tune(problem, options);
}

Measurement Device::verify(const Plan& plan, HostData* data) const {
  require_own(*dispatcher_, plan);
  const Problem& problem = plan.problem();
  if (data != nullptr) {
    for (const auto& [name, bytes] : *data) problem.tensor(name);  // Throws for a name that is no operand's.
  }
  const detail::OperationBench bench(dispatcher_->processor(), problem, dispatcher_->reference(problem), data);
  Measurement result = check(bench, plan);
  for (std::size_t index = 0; index < problem.operands().size(); ++index) {
    const Operand& operand = problem.operands()[index];
    if (operand.output && data != nullptr && data->contains(operand.name)) (*data)[operand.name] = bench.read(index);
  }
  return result;
}

std::vector<Measurement> Device::benchmark(std::span<const Plan> plans) const {
  const std::scoped_lock lock(dispatcher_->tuner().timing_mutex());
  std::deque<detail::OperationBench> benches;
  std::vector<Measurement> results(plans.size());
  std::vector<detail::Timed> passed;
  for (std::size_t index = 0; index < plans.size(); ++index) {
    require_own(*dispatcher_, plans[index]);
    const Problem& problem = plans[index].problem();
    if (index == 0 || problem != plans[index - 1].problem()) {
      benches.emplace_back(dispatcher_->processor(), problem, dispatcher_->reference(problem));
    }
    results[index] = check(benches.back(), plans[index]);
    if (results[index].ok()) passed.push_back({&benches.back(), plans[index].choice().kernel.get(), &results[index]});
  }
  detail::time_alternately(passed, detail::report_effort);
  return results;
}

double Device::floor_us(const Problem& problem) const { return detail::floor_us(problem, target()); }

Buffer Device::allocate(std::size_t bytes) const { return {dispatcher_->processor(), bytes}; }

void Device::synchronize(Stream stream) const { dispatcher_->processor()->synchronize(stream); }

}  // namespace strop
