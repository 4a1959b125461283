#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

namespace strop::cpu {

/// Threads that help a caller through a list of jobs. Each has its own stretch of the list, so that repeated runs find
/// their data in the same core's cache, and then takes what the others have left.
///
/// The caller waits only for jobs that have begun. Pools that wait for every worker to report, as OpenMP's and
/// pthreadpool do, lose whole time slices on each run once another program occupies one of the cores.
class Pool {
 public:
  using Job = std::function<void(std::int64_t)>;

  /// The caller counts as one of the threads.
  explicit Pool(int threads);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  /// Returns false, having done nothing, if the pool is helping another caller.
  bool run(std::int64_t jobs, const Job& job);

 private:
  static constexpr int cache_line = 64;

  struct alignas(cache_line) Stretch {
    std::atomic<std::int64_t> next;
    std::int64_t end;
  };

  void serve(int self);
  void work(int self) noexcept;

  /// Odd while a run admits workers. The job and the stretches change only while it is even and none is inside.
  alignas(cache_line) std::atomic<std::uint32_t> round_ = 0;
  const Job* job_ = nullptr;
  std::vector<Stretch> stretches_;
  std::atomic<int> callers_core_ = -1;
  std::atomic<int> asleep_ = 0;
  std::atomic<bool> stopping_ = false;

  alignas(cache_line) std::atomic<std::uint32_t> inside_ = 0;

  alignas(cache_line) std::atomic_flag taken_;
  std::atomic_flag failed_;
  std::exception_ptr failure_;
  std::vector<std::thread> workers_;
};

}  // namespace strop::cpu
