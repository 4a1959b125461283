#pragma once

#include <list>
#include <unordered_map>

#include "dispatch/choice.hpp"
#include "runtime/fork.hpp"

namespace strop::detail {

/// The choices for the most recent requests.
class PlanCache {
 public:
  explicit PlanCache(std::size_t capacity) : capacity_(capacity) {}

  std::shared_ptr<const Choice> find(const Problem& problem, const PlanOptions& options);
  void insert(const Problem& problem, const PlanOptions& options, std::shared_ptr<const Choice> choice);
  /// Forgets every request for a problem, as when its winner changes.
  void erase(const Problem& problem);

 private:
  struct Entry {
    Problem problem;
    PlanOptions options;
    std::shared_ptr<const Choice> choice;
  };
  using Entries = std::list<Entry>;

  /// Moves an entry to `removed`, so that its kernel is destroyed outside the lock.
  void remove(Entries::iterator entry, Entries& removed);

  std::size_t capacity_;
  ForkSafeMutex mutex_;
  Entries entries_;  ///< The most recently used first.
  std::unordered_multimap<std::size_t, Entries::iterator> by_hash_;
};

}  // namespace strop::detail
