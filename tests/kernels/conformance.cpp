#include "kernels/conformance.hpp"

#include <algorithm>

#include "kernels/oracle.hpp"
#include "kernels/stage.hpp"
#include "runtime/parallel.hpp"
#include "support/dice.hpp"

namespace strop::test {
namespace {

constexpr std::int64_t guard_bytes = 4096;

// Nothing is tuned, so tests can share it.
const Context& lasting_context() {
  static const Sandbox sandbox;
  static const Context* const context = new Context(sandbox.options());  // Never destroyed: the driver may go first.
  return *context;
}

PlanOptions named(const std::string& kernel) {
  return {.select = Select::heuristic,
          .kernel = kernel,
          .allow_nondeterministic = true,
          .allow_dropped_nan = true,
          .strict_nonfinite = false};
}

std::string text_of(const Config::Entry& entry) { return entry.name + "=" + Config::to_string(entry.value); }

void specialise(Candidate& candidate) {
  if (candidate.estimate.specialisable) candidate.config = specialised(candidate.config);
}

/// Nothing if it cannot be built, which only a vendor's library may say of a candidate that it has offered.
std::optional<Plan> build(const Device& device, const Problem& problem, const Candidate& candidate) try {
  device.compile(problem, named(candidate.name()));
  return device.plan(problem, named(candidate.name()));
} catch (const Error& error) {
  if (candidate.engine == Engine::native || error.code() != ErrorCode::unsupported) {
    ADD_FAILURE() << candidate.name() << " on " << problem.key() << "\n" << error.what();
  }
  return std::nullopt;
}

}  // namespace

std::string describe(const Plan& plan) { return plan.candidate().name() + " on " + plan.problem().key(); }

Device Conformance::cpu() { return lasting_context().device("cpu"); }

Device Conformance::subject() { return lasting_context().device(GetParam()); }

void Conformance::SetUp() {
  hide_onednn(false);
  const std::string only = variable("STROP_TEST_FAMILY");
  ASSERT_FALSE(context().registry().filtered({.name = only}).families.empty()) << "there is no family " << only;
  DeviceTest::SetUp();
  if (IsSkipped() || HasFailure()) return;
  const Target& target = device().target();
  const FamilyFilter filter{.name = only, .platform = target.platform, .architecture = target.architecture};
  families_ = context().registry().filtered(filter).families;
  if (families_.empty()) GTEST_SKIP() << only << " does not run on " << device().id();
}

std::vector<Candidate> Conformance::pick(const std::vector<Ranked>& ranking, int more) {
  std::vector<Candidate> rest;
  rest.reserve(ranking.size());
  for (const Ranked& ranked : ranking) rest.push_back(ranked.candidate);
  std::vector<Candidate> picked;
  Tally& tally = tallies_[rest.front().family];
  const auto take = [&](auto cost) {
    if (rest.empty()) return;
    const auto best = std::ranges::min_element(rest, {}, cost);
    for (const Config::Entry& entry : best->config.entries()) ++tally.values[text_of(entry)];
    picked.push_back(*best);
    rest.erase(best);
  };
  const auto first = [](const Candidate& /*candidate*/) { return 0; };
  const auto steady = [](const Candidate& each) { return std::pair(each.estimate.tuned_only, hash_of(each.name())); };
  const auto least_tried = [&](const Candidate& each) {
    double tried = 0;
    for (const Config::Entry& entry : each.config.entries()) tried -= 1.0 / (1 + tally.values[text_of(entry)]);
    return std::pair(tried, hash_of(each.name()));
  };

  ++tally.offered;
  if (rest.front().engine == Engine::vendor) {  // A vendor's candidate can take seconds to build.
    tally.offered % 4 == 0 && more != 0 ? take(least_tried) : take(first);
  } else if (low_effort()) {
    take(steady);
  } else {
    take(first);
    for (int count = 0; count < more; ++count) take(least_tried);
    if (tally.offered % 4 == 0 && picked.back().estimate.specialisable && !specialises_all_) {
      picked.push_back(picked.back());
      specialise(picked.back());
    }
  }
  if (specialises_all_) std::ranges::for_each(picked, specialise);
  return picked;
}

std::vector<std::vector<Plan>> Conformance::sample(const std::vector<Problem>& problems, int more) {
  const Device device = subject();
  std::vector<std::vector<Ranked>> rankings(problems.size() * families_.size());
  detail::for_each_index(rankings.size(), [&](std::size_t index) {
    const Problem& problem = problems[index / families_.size()];
    const FamilyInfo& family = families_[index % families_.size()];
    if (std::ranges::count(family.operations, problem.operation()) == 0) return;
    rankings[index] = device.explain(problem, named(family.name)).ranking;
  });

  struct Job {
    std::size_t problem;
    Candidate candidate;
    std::optional<Plan> plan{};
  };
  std::vector<Job> jobs;
  for (std::size_t index = 0; index < rankings.size(); ++index) {
    if (rankings[index].empty()) continue;
    for (Candidate& each : pick(rankings[index], more)) jobs.push_back({index / families_.size(), std::move(each)});
  }
  detail::for_each_index(jobs.size(), [&](std::size_t index) {
    jobs[index].plan = build(device, problems[jobs[index].problem], jobs[index].candidate);
  });

  // The tuner would turn down a vendor's candidate that fails its check, so only the others must conform.
  std::vector<std::vector<Plan>> plans(problems.size());
  for (const Job& job : jobs) {
    if (job.plan && (job.candidate.engine == Engine::native || device.verify(*job.plan).ok())) {
      plans[job.problem].push_back(*job.plan);
    }
  }
  const auto is_native = [](const Plan& plan) { return plan.candidate().engine == Engine::native; };
  for (std::size_t index = 0; families_.size() > 1 && index < problems.size(); ++index) {
    EXPECT_GE(std::ranges::count_if(plans[index], is_native), 2)
        << "the reference and a general family must both take " << problems[index].key();
  }
  return plans;
}

void Conformance::check(const Case& given, const std::vector<Plan>& plans) {
  if (plans.empty()) return;
  const Oracle exact(cpu(), given);
  // A vendor's algorithm may be a transform such as Winograd's, which does not keep integers whole.
  std::optional<Oracle> tolerant;
  Stage guarded(subject(), given.problem, given.inputs, guard_bytes, given.owners);
  Stage tight(subject(), given.problem, given.inputs, 0, given.owners);
  std::vector<Scalar> scalars(given.problem.scalars().begin(), given.problem.scalars().end());
  scalars.insert(scalars.end(), given.scalars.begin(), given.scalars.end());
  for (const Plan& plan : plans) {
    const Candidate& candidate = plan.candidate();
    const Traits& traits = candidate.estimate.traits;
    std::string fault;
    try {
      const std::vector<std::byte> first = guarded.run(plan, scalars);
      fault = exact.fault(first, traits);
      if (!fault.empty() && candidate.engine == Engine::vendor) {
        if (!tolerant) tolerant.emplace(cpu(), given, Oracle::Integers::within_tolerance);
        fault = tolerant->fault(first, traits);
      }
      if (candidate.engine == Engine::native && (traits.nondeterministic || traits.spreads_nonfinite))
        fault = "has a trait that no native kernel may have";
      if (fault.empty() && !traits.nondeterministic && tight.run(plan, scalars, std::byte{0x3c}) != first) {
        fault = "gives other bits at other addresses, with other bytes in its workspace";
      }
    } catch (const Error& error) {
      // After a fault the device fails every later call too.
      if (error.code() == ErrorCode::device_failed) FAIL() << describe(plan) << given.note << "\n" << error.what();
      fault = error.what();
    } catch (const std::runtime_error& error) {
      fault = error.what();
    }
    ++tallies_[candidate.family].ran;
    if (!fault.empty()) {
      ADD_FAILURE() << describe(plan) << given.note << (given.data == Data::random ? ", random" : ", integers") << "\n"
                    << fault;
    }
  }
}

void Conformance::check(const std::vector<Case>& cases, int more) {
  ASSERT_FALSE(cases.empty());
  std::vector<Problem> problems;
  for (const Case& each : cases) {
    if (std::ranges::count(problems, each.problem) == 0) problems.push_back(each.problem);
  }
  const std::vector<std::vector<Plan>> plans = sample(problems, more);
  for (const Case& each : cases) {
    ASSERT_NO_FATAL_FAILURE(check(each, plans[std::ranges::find(problems, each.problem) - problems.begin()]));
  }
  if (std::ranges::all_of(plans, &std::vector<Plan>::empty)) GTEST_SKIP() << "the family takes none of these problems";
}

void Conformance::check_families(const std::vector<std::string>& names, const std::vector<Case>& cases, int more) {
  std::erase_if(families_, [&](const FamilyInfo& each) { return std::ranges::count(names, each.name) == 0; });
  check(cases, more);
  if (IsSkipped()) return;
  for (const FamilyInfo& family : families_) {
    for (const Case& each : cases) {
      EXPECT_FALSE(subject().explain(each.problem, named(family.name)).ranking.empty())
          << family.name << " refuses " << each.problem.key();
    }
  }
}

void Conformance::only_native() {
  std::erase_if(families_, [](const FamilyInfo& each) { return each.engine == Engine::vendor; });
}

void Conformance::expect_each_family_ran(const std::string& operation) const {
  for (const FamilyInfo& family : families_) {
    if (std::ranges::count(family.operations, operation) == 0) continue;
    const Tally tally = tallies_.contains(family.name) ? tallies_.at(family.name) : Tally{};
    std::cout << family.name << " took " << tally.offered << " problems, in " << tally.ran << " runs\n";
    if (family.engine == Engine::native || tally.offered != 0) {
      EXPECT_GT(tally.ran, 0) << family.name << " ran no " << operation;
    }
  }
}

}  // namespace strop::test
