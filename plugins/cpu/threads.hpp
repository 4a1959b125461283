#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <functional>

struct pthreadpool;

namespace strop::cpu {

/// The plug-in's worker threads: STROP_NUM_THREADS of them, or one for each core that the process may use. They start
/// on first use, and again in the child of a `fork`.
class Threads {
 public:
  Threads() = default;
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads();

  /// Throws if STROP_NUM_THREADS is not a sensible number.
  int count() const;

  /// Calls `job(0)` to `job(jobs - 1)`, and returns when all are done.
  void run(std::int64_t jobs, const std::function<void(std::int64_t)>& job);

 private:
  struct Pool {
    pid_t owner;
    pthreadpool* workers;
  };

  pthreadpool* workers();

  mutable std::atomic<int> count_ = 0;
  std::atomic<Pool*> pool_ = nullptr;
};

}  // namespace strop::cpu
