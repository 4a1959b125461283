#include "tune/experiment.hpp"

#include <algorithm>

#include "operations/list.hpp"

namespace strop::detail {
namespace {

constexpr Schema user_schema{user_operation};

/// Owns the names of the scalars, which a problem only views.
struct UserProblem {
  Description description;
  ProblemData data{&user_schema, std::move(description.operands), std::move(description.attributes), {}};
};

}  // namespace

Problem problem_of(const Description& description) {
  if (description.operation != user_operation) return make_problem(description);
  const auto own = std::make_shared<UserProblem>(UserProblem{description});
  for (const auto& [name, value] : own->description.scalars) own->data.scalars.push_back({name, value});
  return seal({own, &own->data});
}

Problem Experiment::problem_for(const Trial& trial) const {
  Description whole = problem;
  std::erase_if(whole.attributes, [&](const Attribute& each) {
    return std::ranges::count(trial.attributes, each.name, &Attribute::name) != 0;
  });
  whole.attributes.insert(whole.attributes.end(), trial.attributes.begin(), trial.attributes.end());
  return problem_of(whole);
}

}  // namespace strop::detail
