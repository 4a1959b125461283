#include "cpu/threads.hpp"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <charconv>
#include <fstream>
#include <memory>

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
  if (const Owned* owned = pool_; owned != nullptr && owned->process == getpid()) delete owned;
}

int Threads::count() const {
  if (count_ == 0) count_ = wanted_threads();
  return count_;
}

// No lock here, since a fork could leave one held for good. A parent's pool is abandoned: its threads are not ours.
Pool& Threads::pool() {
  Owned* current = pool_;
  if (current != nullptr && current->process == getpid()) return current->pool;
  std::unique_ptr<Owned> fresh(new Owned{getpid(), Pool(count())});
  return pool_.compare_exchange_strong(current, fresh.get()) ? fresh.release()->pool : current->pool;
}

void Threads::run(std::int64_t jobs, const Pool::Job& job) {
  if (jobs > 1 && count() > 1 && pool().run(jobs, job)) return;
  for (std::int64_t index = 0; index < jobs; ++index) job(index);
}

}  // namespace strop::cpu
