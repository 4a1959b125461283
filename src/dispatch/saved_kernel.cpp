#include "dispatch/saved_kernel.hpp"

#include "dispatch/dispatcher.hpp"
#include "problem/fail.hpp"

namespace strop::detail {
namespace {

/// What follows a plus sign names the compiler, which a machine that only loads binaries need not have.
std::string_view without_compiler(std::string_view version) { return version.substr(0, version.find('+')); }

std::shared_ptr<const Choice> saved_choice(Dispatcher& dispatcher, const Problem& problem, PlanOptions options,
                                           const SavedKernel& saved) {
  options.kernel = saved.name;
  const Task task(dispatcher.processor(), problem);
  Selector selector(task, dispatcher.families(), options);
  std::vector<Contender> named = selector.ranked();
  if (named.empty()) selector.fail_unserved({});
  auto& [family, candidate] = named.front();

  const bool current = without_compiler(family->version()) == without_compiler(saved.version);
  const std::string rebuilt = current ? "" : family->compile(task, candidate.config);
  auto kernel = dispatcher.probation().load(*family, task, candidate.config, current ? *saved.binary : rebuilt);
  candidate.estimate.workspace_bytes = kernel->workspace_bytes();
  if (const std::string objection = selector.objection(candidate); !objection.empty()) {
    throw Error(ErrorCode::unsupported, objection);
  }
  const auto choice = std::make_shared<Choice>(problem, std::move(candidate), Source::named, std::move(kernel));
  if (current) choice->binary = saved.binary;
  if (const auto& recorder = dispatcher.library().recorder) choice->runs = recorder->note(problem);
  return choice;
}

}  // namespace

SavedKernel save_kernel(Dispatcher& dispatcher, const Plan& plan) {
  const Candidate& candidate = plan.candidate();
  const Family& family = **std::ranges::find(dispatcher.families(), candidate.family,
                                             [](const Family* each) { return each->info().name; });
  std::shared_ptr<const std::string> binary = plan.choice().binary;
  if (!binary) {
    binary =
        std::make_shared<std::string>(family.compile(Task(dispatcher.processor(), plan.problem()), candidate.config));
  }
  return {candidate.name(), family.version(), std::move(binary)};
}

std::optional<Plan> restore_plan(Dispatcher& dispatcher, const Problem& problem, const PlanOptions& options,
                                 const SavedKernel& saved) try {
  if (!options.kernel.empty()) return std::nullopt;
  return Plan(problem, saved_choice(dispatcher, problem, options, saved));
} catch (const Error& error) {
  dispatcher.library().settings->log.warn(fmt::format("the saved kernel {} is not used: {}", saved.name, error.what()));
  return std::nullopt;
}

}  // namespace strop::detail
