#pragma once

#include "dispatch/measured_choice.hpp"
#include "dispatch/plan_cache.hpp"
#include "dispatch/probation.hpp"
#include "dispatch/recorder.hpp"
#include "tune/tuner.hpp"

namespace strop::detail {

/// What a context's devices share.
struct Library {
  explicit Library(const Context::Options& options) : settings(std::make_shared<Settings>(options)) {}

  std::shared_ptr<const Settings> settings;
  std::vector<Family> families;  ///< Highest priority first.
  Database database{settings};
  std::shared_ptr<Recorder> recorder = Recorder::open(settings);  ///< Null unless recording.
};

/// Turns problems into plans for one processor.
class Dispatcher {
 public:
  Dispatcher(std::shared_ptr<Library> library, std::shared_ptr<const Processor> processor, std::size_t cache_size);

  const std::shared_ptr<const Processor>& processor() const { return processor_; }

  Plan plan(const Problem& problem, const PlanOptions& options);
  Plan plan(const Front& front, const PlanOptions& options);
  Explanation explain(const Problem& problem, const PlanOptions& options);
  /// The head of an explanation, without the cost of the rest. Nothing if no candidate is eligible.
  std::optional<std::pair<Candidate, Source>> foresee(const Problem& problem, const PlanOptions& options);
  std::vector<Candidate> compile(const Problem& problem, const PlanOptions& options);
  Tuning tune(const Problem& problem, const PlanOptions& options);

  /// The family against which this problem's kernels are checked.
  const Family& reference(const Problem& problem) const;

  /// The first family of this device that serves an operation, or null.
  const Family* family_for(std::string_view operation) const;

  /// Those of this device, highest priority first.
  std::span<const Family* const> families() const { return families_; }
  Library& library() { return *library_; }
  Probation& probation() { return probation_; }
  Tuner& tuner() { return tuner_; }

 private:
  MeasuredChoice measured(const Task& task, const PlanOptions& options, Selector& selector);
  Tuning tune(const Task& task, const PlanOptions& options, Selector& selector);
  std::shared_ptr<const Choice> choose(const Task& task, const PlanOptions& options, Selector& selector);

  std::shared_ptr<Library> library_;
  std::shared_ptr<const Processor> processor_;
  std::vector<const Family*> families_;
  PlanCache cache_;
  Probation probation_;
  Tuner tuner_;
};

}  // namespace strop::detail
