// Tunes a problem among sets of candidates, with the database as its memory.
#pragma once

#include "runtime/family.hpp"
#include "runtime/fork.hpp"
#include "store/database.hpp"
#include "tune/candidate_set.hpp"
#include "tune/worker/worker.hpp"

namespace strop::detail {

/// What is to be tuned.
struct Assignment {
  Subject subject;
  std::string scope;  ///< Stands for the sets and the options, once their search has run to its end. May be empty.
  Experiment experiment;
  std::vector<CandidateSet> sets;
  std::vector<CandidateSet> specialised{};  ///< Each costs a compilation, so only the finalists' forms are tried.
  bool isolated = false;                    ///< It runs in the worker whatever the settings say.
};

/// One device's tuner. It runs one search at a time.
class Tuner {
 public:
  Tuner(std::shared_ptr<const Settings> settings, std::shared_ptr<const Processor> processor,
        std::span<const Family> families, Database& database);

  /// Measures what the budget allows and the database lacks, then times the best of each engine again.
  Tuning tune(Assignment assignment, const PlanOptions& options, const Deadline& deadline);

  /// For a plan, which must not fail for want of memory that only its search needs: warns then, and returns false.
  bool try_search(std::string_view operation, const std::function<void()>& search) const;

  /// Held while timing, so that two threads do not disturb each other's measurements.
  ProcessMutex& timing_mutex() { return timing_mutex_; }

 private:
  std::shared_ptr<const Settings> settings_;
  std::shared_ptr<const Processor> processor_;
  std::span<const Family> families_;
  Database& database_;
  ProcessMutex timing_mutex_;
  Worker worker_;
};

}  // namespace strop::detail
