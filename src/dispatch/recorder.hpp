#pragma once

#include <atomic>
#include <map>

#include "runtime/settings.hpp"

namespace strop::detail {

/// Adds the problems that a program plans to a JSON workload. Each goes in at once with a count of 1, so a crash loses
/// none; its further runs follow as a second entry at the end, which a reader joins with the first. The file only
/// grows, under a lock, so many processes can share it.
class Recorder : public std::enable_shared_from_this<Recorder> {
 public:
  using Counter = std::atomic<std::int64_t>;

  /// Null if the settings name no file.
  static std::shared_ptr<Recorder> open(const std::shared_ptr<const Settings>& settings);

  explicit Recorder(std::shared_ptr<const Settings> settings) : settings_(std::move(settings)) {}
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder() { save_counts(); }

  /// Gives the counter of the problem's runs, which keeps this recorder alive.
  std::shared_ptr<Counter> note(const Problem& problem);
  void save_counts() noexcept;

 private:
  struct Tally {
    Tally(Problem problem, int process) : problem(std::move(problem)), process(process) {}

    Problem problem;
    int process;  ///< A forked child must not save its parent's counts again.
    Counter runs = 0;
    std::int64_t saved = 1;
  };

  /// A file that cannot take the entries gets a warning.
  void append(const std::string& entries) const;

  std::shared_ptr<const Settings> settings_;
  std::mutex mutex_;
  std::map<std::string, Tally> tallies_;
};

}  // namespace strop::detail
