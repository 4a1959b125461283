#include "lookahead.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

namespace strop::cli {
namespace {

bool can_look_ahead(const Setup& setup) {
  const PlanOptions& plan = setup.plan;
  const bool follows_ranking = plan.strategy == Strategy::automatic || plan.strategy == Strategy::exhaustive;
  if (!follows_ranking || plan.budget.seconds || plan.engines == Engines::vendor) return false;
  const FamilyFilter native{.platform = setup.device.target().platform, .engine = Engine::native};
  return std::ranges::all_of(setup.context.registry().filtered(native).families, [](const FamilyInfo& family) {
    return family.plugin == "cuda" || family.plugin == "hip";
  });
}

/// A timer that has to wait for a core adds the wait to its sample. So this thread, and those that it starts, take the
/// lowest priority and keep off an eighth of the cores.
void stand_back() {
  constexpr int lowest_priority = 19;
  setpriority(PRIO_PROCESS, gettid(), lowest_priority);
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return;
  const int kept = std::max(CPU_COUNT(&cores) * 7 / 8, 1);
  for (int core = 0; CPU_COUNT(&cores) > kept; ++core) CPU_CLR(core, &cores);
  sched_setaffinity(0, sizeof cores, &cores);
}

}  // namespace

Lookahead::Lookahead(const Setup& setup, std::span<const formats::Row> rows) {
  if (rows.size() < 2 || !can_look_ahead(setup)) return;
  PlanOptions plan = setup.plan;
  plan.select = Select::tune;
  plan.engines = Engines::native;
  // A job keeps its error to itself, since the search meets the same one and reports it.
  std::vector<std::packaged_task<void()>> jobs;
  for (const formats::Row& row : rows) {
    jobs.emplace_back([device = setup.device, problem = row.problem, plan] {
      if (device.explain(problem, plan).source != Source::database) device.compile(problem, plan);
    });
    compiled_.push_back(jobs.back().get_future());
  }
  thread_ = std::jthread([jobs = std::move(jobs)](const std::stop_token& stop) mutable {
    stand_back();
    for (std::size_t index = 0; index < jobs.size() && !stop.stop_requested(); ++index) jobs[index]();
  });
}

void Lookahead::await_next() {
  if (next_ < compiled_.size()) compiled_[next_++].wait();
}

}  // namespace strop::cli
