#pragma once

#include <sys/types.h>

#include "cpu/pool.hpp"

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

  /// Calls `job(0)` to `job(jobs - 1)`, and returns when all are done. While the workers serve another caller, this one
  /// does its jobs alone.
  void run(std::int64_t jobs, const Pool::Job& job);

 private:
  struct Owned {
    pid_t process;
    Pool pool;
  };

  Pool& pool();

  mutable std::atomic<int> count_ = 0;
  std::atomic<Owned*> pool_ = nullptr;
};

}  // namespace strop::cpu
