#pragma once

#include <sys/types.h>

#include "runtime/settings.hpp"
#include "tune/worker/channel.hpp"

namespace strop::detail {

/// The process in which one device's candidates run. It is spawned when first needed and serves search after search,
/// since a GPU's driver and libraries take seconds to start; only a crash or a hang replaces it.
class Worker {
 public:
  /// Thrown when a request costs the worker its life.
  struct Lost {
    Outcome outcome;
    std::string reason;
  };

  Worker(std::shared_ptr<const Settings> settings, Target target);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { stop(); }

  /// Sets what is called a few times a second while an answer is awaited. If that throws, the worker is stopped.
  void while_waiting(std::function<void()> pulse) { pulse_ = std::move(pulse); }

  bool running() const;
  /// Does nothing if it is running.
  void start();
  /// Kills it and whatever it has started. Returns how it ended.
  std::string stop();

  /// Sends a request and gives the answer. The worker may be silent for `patience` seconds at a time.
  Message call(const Message& request, double patience, const Deadline& deadline = Deadline());

  double timeout_seconds() const { return settings_->timeout_seconds; }
  /// Whether kernels share their memory with the worker itself.
  bool runs_on_host() const { return target_.platform == "cpu"; }

 private:
  void spawn();
  std::optional<Message> receive(const Deadline& deadline);

  std::shared_ptr<const Settings> settings_;
  Target target_;
  std::function<void()> pulse_;
  std::optional<Channel> channel_;
  pid_t process_ = 0;
  pid_t parent_ = 0;  ///< The child of a `fork` leaves its parent's worker alone.
};

}  // namespace strop::detail
