#pragma once

#include <set>

#include "tune/runner.hpp"
#include "tune/worker/worker.hpp"

namespace strop::detail {

/// Passes each request to a worker. When that dies, the trial at hand takes the blame and the next gets a new worker.
class IsolatedRunner final : public Runner {
 public:
  /// `pulse` is called while the worker is busy. It may throw, but no `Error`.
  IsolatedRunner(Worker& worker, Experiment experiment, std::function<void()> pulse);
  IsolatedRunner(const IsolatedRunner&) = delete;
  IsolatedRunner& operator=(const IsolatedRunner&) = delete;
  ~IsolatedRunner() override;

  void build(std::span<const Trial> trials, const Deadline& deadline) override;
  std::optional<Measurement> measure(const Trial& trial, double best_us, const Deadline& deadline,
                                     bool needed) override;
  std::optional<std::vector<Measurement>> compare(std::span<const Trial> trials, std::vector<Measurement> earlier,
                                                  const Deadline& deadline) override;

 private:
  /// Sees to it that a worker is running and knows the experiment.
  void begin();
  /// And that it has a workbench.
  void set_up(const Deadline& deadline);
  Deadline with_grace(const Deadline& deadline) const;
  void request_build(std::span<const Trial> trials, const Deadline& deadline);

  Worker& worker_;
  Experiment experiment_;
  bool begun_ = false;
  std::optional<double> patience_;  ///< For one run and its check. Absent while the worker has no workbench.
  std::set<std::string> built_;
};

}  // namespace strop::detail
