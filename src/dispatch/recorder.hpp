#pragma once

#include <atomic>
#include <map>

#include "runtime/settings.hpp"

namespace strop::detail {

/// Adds the problems that a program plans to a JSON workload. Each goes in at once with a count of 1, so a crash loses
/// none; its further runs follow as a second entry, which a reader joins with the first, at the end or when the problem
/// is forgotten because no plan has it any more. The file only grows, under a lock, so many processes can share it.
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
  /// How many problems without a plan may gather before they are forgotten.
  static constexpr std::size_t most_idle = 1024;

  struct Tally {
    /// The entry for the runs since the last one; empty if there were none.
    std::string take_entry();

    Problem problem;
    int process;  ///< A forked child must not save its parent's counts again.
    std::shared_ptr<Counter> runs = std::make_shared<Counter>(0);  ///< Shared with the problem's plans.
    std::int64_t saved = 1;
  };

  void forget_idle();
  /// A file that cannot take the entries gets a warning.
  void append(const std::string& entries) const;

  std::shared_ptr<const Settings> settings_;
  ForkSafeMutex mutex_;
  std::map<std::string, Tally> tallies_;
  std::size_t most_tallies_ = most_idle;
};

}  // namespace strop::detail
