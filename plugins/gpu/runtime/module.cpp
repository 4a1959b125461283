#include "gpu/runtime/module.hpp"

#include <algorithm>

#include "common/arithmetic.hpp"
#include "gpu/runtime/sources.hpp"

namespace strop::gpu {

thread_local bool Module::recording = false;

std::exception_ptr Module::record(const std::function<void()>& enqueue) noexcept {
  std::exception_ptr failure;
  recording = true;
  try {
    enqueue();
  } catch (...) {
    failure = std::current_exception();
  }
  recording = false;
  return failure;
}

void Module::note_launch(void* stream) const {
  if (!captured() && !recording && vendor::is_capturing(stream)) captured_.store(true, std::memory_order_relaxed);
}

std::shared_ptr<const Module> ModuleCache::load(int ordinal, std::string_view binary) {
  constexpr std::ptrdiff_t most_idle = 512;
  const std::pair key(ordinal, digest(binary));
  const std::scoped_lock lock(mutex_);
  if (const auto found = modules_.find(key); found != modules_.end()) return found->second;
  const auto idle = [](const auto& entry) { return entry.second.use_count() == 1 && !entry.second->captured(); };
  if (std::ranges::count_if(modules_, idle) >= most_idle) std::erase_if(modules_, idle);
  return modules_.emplace(key, std::make_shared<Module>(ordinal, binary)).first->second;
}

int shared_bytes_each(const Target& target, int blocks) {
  const int reserved = vendor::capabilities(target).reserved_shared_bytes;
  return static_cast<int>(target.shared_bytes + reserved) / blocks / 128 * 128 - reserved;
}

Grid evenly_spread(const Target& target, Grid grid) {
  const std::int64_t share = ceil_div(grid.blocks, target.units);
  // With many blocks each, the crowding evens out. With much of the last round empty, filling shares is the crowding.
  const bool helps = share == 1 || (share <= 6 && 4 * grid.blocks >= 3 * share * target.units);
  if (!vendor::capabilities(target).dependent_launch || grid.cluster > 1 || !helps) return grid;
  grid.shared_bytes = std::max(grid.shared_bytes, shared_bytes_each(target, static_cast<int>(share) + 1) + 256);
  return grid;
}

Launcher::Launcher(std::shared_ptr<const Module> module, const Target& target, const char* name, Grid grid)
    : module_(std::move(module)),
      kernel_(module_->kernel(name)),
      grid_(grid),
      dependent_(vendor::capabilities(target).dependent_launch) {
  if (grid.blocks * grid.threads > vendor::capabilities(target).most_threads)
    throw Error(ErrorCode::unsupported, "needs more threads than one launch can have");
  // The limit belongs to the kernel, which other launchers share, so it is never lowered.
  vendor::allow_shared_memory(kernel_, target.shared_bytes);
}

std::int64_t blocks_for(std::int64_t count, std::int64_t each) {
  return std::clamp<std::int64_t>(ceil_div(count, each), 1, std::int64_t{1} << 30U);
}

}  // namespace strop::gpu
