// The child of a `fork` has only the forking thread. A lock that another held would stay held there for good, over data
// that is half changed.
#pragma once

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <thread>

namespace strop::detail {

/// While one lives, a `fork` on another thread waits. It goes around brief work that takes locks, a library's or a
/// plug-in's included. Any number of threads may have any number.
class ForkDelay {
 public:
  ForkDelay() { begin(); }
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay() { end(); }

  static void begin() {
    if (depth()++ == 0) pthread_rwlock_rdlock(&gate());
  }
  static void end() {
    if (--depth() == 0) pthread_rwlock_unlock(&gate());
  }

 private:
  /// The work may itself be waiting for the forking thread, as in a callback that needs an interpreter's lock.
  static constexpr int patience_seconds = 15;
  static constexpr pthread_rwlock_t open_gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

  static pthread_rwlock_t& gate() {
    static pthread_rwlock_t lock = open_gate;
    return lock;
  }
  static int& depth() {
    thread_local int count = 0;
    return count;
  }
  static bool& has_closed() {
    thread_local bool closed = false;
    return closed;
  }

  static void before_fork() {
    timespec limit{};
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += patience_seconds;
    has_closed() = depth() == 0 && pthread_rwlock_timedwrlock(&gate(), &limit) == 0;
  }
  static void in_parent() {
    if (has_closed()) pthread_rwlock_unlock(&gate());
  }
  static void in_child() {
    gate() = open_gate;
    if (depth() != 0) pthread_rwlock_rdlock(&gate());
  }

  static inline const int registered = pthread_atfork(before_fork, in_parent, in_child);
};

/// For data that is locked briefly. A `fork` waits until it is free.
class ForkSafeMutex {
 public:
  void lock() {
    ForkDelay::begin();
    mutex_.lock();
  }
  void unlock() {
    mutex_.unlock();
    ForkDelay::end();
  }

 private:
  std::mutex mutex_;
};

/// For turns that are too long to wait for, and guard no data. In the child of a `fork` it is free.
class ProcessMutex {
 public:
  /// Calls `meanwhile`, which may throw, again and again as it waits.
  void lock(const std::function<void()>& meanwhile = [] {}) {
    for (; holder_.exchange(getpid()) == getpid(); meanwhile())
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  void unlock() { holder_ = 0; }

 private:
  std::atomic<pid_t> holder_ = 0;
};

}  // namespace strop::detail
