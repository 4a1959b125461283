#include "cpu/threads.hpp"

#include <fmt/format.h>
#include <pthreadpool.h>
#include <sched.h>
#include <unistd.h>

#include <charconv>
#include <fstream>
#include <memory>
#include <mutex>

#include "common/arithmetic.hpp"
#include "strop/error.hpp"

namespace strop::cpu {
namespace {

constexpr int most_threads = 1024;

/// A container often sees all of its host's cores, but has the time of a few. More threads would only spin.
int usable_cores() {
  cpu_set_t cores;
  const int visible = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
  std::ifstream limit("/sys/fs/cgroup/cpu.max");  // Microseconds in each period, or "max".
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(limit >> quota >> period) || quota <= 0 || period <= 0) return visible;
  return static_cast<int>(std::min<std::int64_t>(visible, ceil_div(quota, period)));
}

int wanted_threads() {
  const char* variable = std::getenv("STROP_NUM_THREADS");
  if (variable == nullptr || *variable == '\0') return usable_cores();
  const std::string_view text = variable;
  int count = 0;
  if (std::from_chars(text.begin(), text.end(), count).ptr != text.end() || count < 1 || count > most_threads) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("STROP_NUM_THREADS is '{}', but must be a number from 1 to {}", text, most_threads));
  }
  return count;
}

}  // namespace

Threads::~Threads() {
  const std::unique_ptr<Pool> pool(pool_.load());
  if (pool && pool->owner == getpid()) pthreadpool_destroy(pool->workers);
}

int Threads::count() const {
  if (count_ == 0) count_ = wanted_threads();
  return count_;
}

// No lock here, since a fork could leave one held for good. A parent's pool is abandoned: its threads are not ours.
pthreadpool* Threads::workers() {
  Pool* current = pool_;
  if (current != nullptr && current->owner == getpid()) return current->workers;
  auto fresh = std::make_unique<Pool>(Pool{getpid(), pthreadpool_create(count())});
  if (pool_.compare_exchange_strong(current, fresh.get())) return fresh.release()->workers;
  pthreadpool_destroy(fresh->workers);
  return current->workers;
}

void Threads::run(std::int64_t jobs, const std::function<void(std::int64_t)>& job) {
  struct Shared {
    const std::function<void(std::int64_t)>& job;
    std::once_flag failed{};
    std::exception_ptr failure{};
  } shared{job};
  const auto work = [](void* context, std::size_t index) {
    Shared& state = *static_cast<Shared*>(context);
    try {
      state.job(static_cast<std::int64_t>(index));
    } catch (...) {
      std::call_once(state.failed, [&] { state.failure = std::current_exception(); });
    }
  };
  pthreadpool_parallelize_1d(jobs > 1 && count() > 1 ? workers() : nullptr, work, &shared, jobs, 0);
  if (shared.failure) std::rethrow_exception(shared.failure);
}

}  // namespace strop::cpu
