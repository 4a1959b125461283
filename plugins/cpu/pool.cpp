#include "cpu/pool.hpp"

#include <hwy/cache_control.h>

#include <chrono>
#include <utility>

namespace strop::cpu {
namespace {

/// Returns once `value` is no longer `old`. Waking takes longer than a small layer does, so it spins for a while before
/// it sleeps, and meanwhile lets any other thread have the core.
void await_change(const std::atomic<std::uint32_t>& value, std::uint32_t old) {
  constexpr std::chrono::microseconds patience(500);
  constexpr int spins = 128;
  std::chrono::steady_clock::time_point limit{};
  while (true) {
    for (int spin = 0; spin < spins; ++spin, hwy::Pause()) {
      if (value != old) return;
    }
    const auto now = std::chrono::steady_clock::now();
    if (limit == decltype(limit){}) limit = now + patience;
    if (now > limit) return value.wait(old);
    std::this_thread::yield();
  }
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
  ++round_;
  round_.notify_all();
  work(0);
  ++round_;
  while (const std::uint32_t inside = inside_) await_change(inside_, inside);

  const std::exception_ptr failure = std::exchange(failure_, nullptr);
  if (failure) failed_.clear();
  taken_.clear(std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
  return true;
}

void Pool::serve(int self) {
  for (std::uint32_t seen = round_; !stopping_; seen = round_) {
    if (seen % 2 != 0) {
      // The caller closes the round and then looks inside; a worker goes inside and then looks at the round.
      ++inside_;
      if (round_ == seen) work(self);
      if (--inside_ == 0) inside_.notify_one();
    }
    await_change(round_, seen);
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
