#include "dispatch/plan_cache.hpp"

#include "problem/operation.hpp"

namespace strop::detail {
namespace {

/// The options that can change a choice.
auto request(const PlanOptions& options) {
  return std::tie(options.select, options.kernel, options.engines, options.kernel_set, options.workspace_limit,
                  options.allow_nondeterministic, options.allow_narrow_accumulator, options.allow_unstable,
                  options.allow_dropped_nan, options.strict_nonfinite, options.budget.evaluations, options.strategy,
                  options.seed);
}

}  // namespace

std::shared_ptr<const Choice> PlanCache::find(const Problem& problem, const PlanOptions& options) {
  const std::scoped_lock lock(mutex_);
  for (auto [at, end] = by_hash_.equal_range(problem.data().hash); at != end; ++at) {
    const Entries::iterator entry = at->second;
    if (entry->problem == problem && request(entry->options) == request(options)) {
      entries_.splice(entries_.begin(), entries_, entry);
      return entry->choice;
    }
  }
  return nullptr;
}

void PlanCache::insert(const Problem& problem, const PlanOptions& options, std::shared_ptr<const Choice> choice) {
  Entries removed;
  const std::scoped_lock lock(mutex_);
  entries_.push_front({problem, options, std::move(choice)});
  entries_.front().options.progress = nullptr;
  by_hash_.emplace(problem.data().hash, entries_.begin());
  if (entries_.size() > capacity_) remove(std::prev(entries_.end()), removed);
}

void PlanCache::erase(const Problem& problem) {
  Entries removed;
  const std::scoped_lock lock(mutex_);
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    if (const auto current = entry++; current->problem == problem) remove(current, removed);
  }
}

void PlanCache::remove(Entries::iterator entry, Entries& removed) {
  auto indexed = by_hash_.equal_range(entry->problem.data().hash).first;
  while (indexed->second != entry) ++indexed;
  by_hash_.erase(indexed);
  removed.splice(removed.end(), entries_, entry);
}

}  // namespace strop::detail
