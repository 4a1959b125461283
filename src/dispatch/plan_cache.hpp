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
  /// Recognising a typed struct costs a tenth of validating it.
  std::optional<Plan> find(const Front& front, const PlanOptions& options);
  /// Lets `front` find the entry of its problem, if there is one, in place of any other struct that did.
  void label(const Front& front, const Problem& problem, const PlanOptions& options);
  void insert(const Problem& problem, const PlanOptions& options, std::shared_ptr<const Choice> choice);
  /// Forgets every request for a problem, as when its winner changes.
  void erase(const Problem& problem);

 private:
  struct Entry {
    Problem problem;
    PlanOptions options;
    std::shared_ptr<const Choice> choice;
    Dims signature{};  ///< The fields of a typed struct that comes to `problem`, scalars and all.
  };
  using Entries = std::list<Entry>;
  using Index = std::unordered_multimap<std::size_t, Entries::iterator>;

  /// Makes the entry the most recent. Null if there is none.
  template <class Matches>
  Entry* look_up(const Index& index, std::size_t hash, const PlanOptions& options, Matches matches);
  static void unlist(Index& index, std::size_t hash, Entries::iterator entry);

  /// Moves an entry to `removed`, so that its kernel is destroyed outside the lock.
  void remove(Entries::iterator entry, Entries& removed);

  std::size_t capacity_;
  ForkSafeMutex mutex_;
  Entries entries_;  ///< The most recently used first.
  Index by_problem_;
  Index by_signature_;
};

}  // namespace strop::detail
