#include "cpu/pool.hpp"

#include <hwy/cache_control.h>
#include <sched.h>

#include <chrono>
#include <utility>

namespace strop::cpu {
namespace {

/// Waking takes longer than a small layer does, so a thread spins for a while before it sleeps. Meanwhile it lets any
/// other thread have the core.
bool changes_soon(const std::atomic<std::uint32_t>& value, std::uint32_t old) {
  constexpr std::chrono::microseconds patience(500);
  constexpr int spins = 128;
  std::chrono::steady_clock::time_point limit{};
  while (true) {
    for (int spin = 0; spin < spins; ++spin, hwy::Pause()) {
      if (value != old) return true;
    }
    const auto now = std::chrono::steady_clock::now();
    if (limit == decltype(limit){}) limit = now + patience;
    if (now > limit) return false;
    std::this_thread::yield();
  }
}

/// The system likes to wake a thread on its waker's core, above all in a virtual machine, and takes milliseconds to
/// part them. This moves the calling thread to another of its cores at once, and leaves it free to go anywhere after
/// that.
void leave_core(int core) {
  cpu_set_t allowed;
  if (core < 0 || sched_getcpu() != core || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
}

}  // namespace

Pool::Pool(int threads) : stretches_(threads) {
  try {
    for (int self = 1; self < threads; ++self) workers_.emplace_back([this, self] { serve(self); });
  } catch (const std::system_error&) {
    return;  // Those that did start take the others' stretches.
  }
}

Pool::~Pool() {
  stopping_ = true;
  round_ += 2;
  round_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

bool Pool::run(std::int64_t jobs, const Job& job) {
  if (taken_.test_and_set()) return false;
  job_ = &job;
  const std::int64_t threads = std::ssize(stretches_);
  const auto start = [&](std::int64_t thread) { return (thread * jobs + threads - 1) / threads; };
  for (std::int64_t thread = 0; thread < threads; ++thread) {
    stretches_[thread].next.store(start(thread), std::memory_order_relaxed);
    stretches_[thread].end = start(thread + 1);
  }
  callers_core_.store(sched_getcpu(), std::memory_order_relaxed);
  ++round_;
  if (asleep_ != 0) {
    round_.notify_all();
    std::this_thread::yield();  // To a worker that has woken here, so that it can leave.
  }
  work(0);
  ++round_;
  while (const std::uint32_t inside = inside_) {
    if (!changes_soon(inside_, inside)) inside_.wait(inside);
  }

  const std::exception_ptr failure = std::exchange(failure_, nullptr);
  if (failure) failed_.clear();
  taken_.clear(std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
  return true;
}

void Pool::serve(int self) {
  for (std::uint32_t seen = round_; !stopping_; seen = round_) {
    leave_core(callers_core_.load(std::memory_order_relaxed));
    if (seen % 2 != 0) {
      // The caller closes the round and then looks inside; a worker goes inside and then looks at the round.
      ++inside_;
      if (round_ == seen) work(self);
      if (--inside_ == 0) inside_.notify_one();
    }
    if (changes_soon(round_, seen)) continue;
    ++asleep_;
    round_.wait(seen);
    --asleep_;
  }
}

void Pool::work(int self) noexcept {
  for (std::size_t offset = 0; offset < stretches_.size(); ++offset) {
    Stretch& stretch = stretches_[(self + offset) % stretches_.size()];
    while (stretch.next.load(std::memory_order_relaxed) < stretch.end) {
      try {
        if (const std::int64_t index = stretch.next++; index < stretch.end) (*job_)(index);
      } catch (...) {
        if (!failed_.test_and_set()) failure_ = std::current_exception();
      }
    }
  }
}

}  // namespace strop::cpu
