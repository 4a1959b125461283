#include "tune/experiment.hpp"

#include "problem/operation.hpp"

namespace strop::detail {
namespace {

/// Stands in for the operation of one problem, and owns the names that the problem only views.
struct StandIn : Operation {
  PlainProblem plain;
  ProblemData data{};
};

double stated_bytes(const Problem& problem) {
  return static_cast<const StandIn*>(problem.data().operation)->plain.least_bytes;
}

}  // namespace

PlainProblem PlainProblem::of(const Problem& problem) {
  PlainProblem plain{std::string(problem.operation()), problem.data().operands, problem.data().attributes};
  for (const auto& [name, value] : problem.scalars()) plain.scalars.emplace_back(name, value);
  plain.least_bytes = problem.least_bytes();
  plain.contents = problem.data().contents;
  return plain;
}

Problem PlainProblem::problem() const {
  const auto own =
      std::make_shared<StandIn>(StandIn{{.name = {},
                                         .weights = {},
                                         .in_place = "the output itself",
                                         .flops = [](const Problem&) { return 0.0; },
                                         .least_bytes = stated_bytes,
                                         .dimensions = [](const Problem&) { return 0; },
                                         .has_layout = [](const Problem&, std::string_view) { return false; }},
                                        *this});
  own->name = own->plain.operation;
  own->data = {own.get(), std::move(own->plain.operands), std::move(own->plain.attributes), {}, contents};
  for (const auto& [name, value] : own->plain.scalars) own->data.scalars.push_back({name, value});
  return seal({own, &own->data});
}

Problem Experiment::problem_of(const Trial& trial) const {
  PlainProblem plain = problem;
  plain.attributes.insert(plain.attributes.end(), trial.attributes.begin(), trial.attributes.end());
  return plain.problem();
}

}  // namespace strop::detail
