#pragma once

#include <algorithm>
#include <thread>

#include "search/deadline.hpp"
#include "strop/error.hpp"
#include "strop/measurement.hpp"

namespace strop::detail {

/// Tells a caller how its search goes, and so lets it stop the search by throwing.
class Reporter {
 public:
  /// Carries an error of the caller's past those who would take it for a trial's.
  struct Stop {
    Error error;
  };

  explicit Reporter(const std::function<void(const Progress&)>& callback) : callback_(callback) {}

  void report(Progress progress) {
    progress_ = std::move(progress);
    call();
  }

  void expect(std::size_t total) { progress_.total = std::max<std::size_t>(total, 1); }

  /// Repeats the last report if it is some time ago. Does nothing on any thread but the caller's.
  void pulse() {
    if (std::this_thread::get_id() == thread_ && next_.passed()) call();
  }

 private:
  static constexpr double interval_seconds = 0.1;

  void call() try {
    if (callback_) callback_(progress_);
    next_ = Deadline(interval_seconds);
  } catch (const Error& error) {
    throw Stop{error};
  }

  const std::function<void(const Progress&)>& callback_;
  std::thread::id thread_ = std::this_thread::get_id();
  Progress progress_{.total = 1};
  Deadline next_{interval_seconds};
};

}  // namespace strop::detail
