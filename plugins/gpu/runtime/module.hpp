// Loaded binaries, and launches of their kernels.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "gpu/runtime/vendor.hpp"

namespace strop::gpu {

class Module {
 public:
  Module(int ordinal, std::string_view binary) : ordinal_(ordinal), handle_(vendor::load_module(binary)) {}
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module() { vendor::unload_module(ordinal_, handle_); }

  void* kernel(const char* name) const { return vendor::find_kernel(handle_, name); }
  std::span<std::byte> variable(const std::string& name) const { return vendor::find_variable(handle_, name); }

  /// A caller's graph may run this module's kernels at any later time, so it must then stay loaded.
  bool captured() const { return captured_.load(std::memory_order_relaxed); }
  void note_launch(void* stream) const;

  /// Set while this thread records one of Strop's own graphs, which never outlive their kernels.
  static thread_local bool recording;
  /// Calls `enqueue` with that set. It gives what was thrown, since the recording must be ended first.
  static std::exception_ptr record(const std::function<void()>& enqueue) noexcept;

 private:
  int ordinal_;
  void* handle_;
  mutable std::atomic<bool> captured_ = false;
};

/// Shares one module among all the kernels that have its binary, and keeps a bounded number of idle ones.
class ModuleCache {
 public:
  std::shared_ptr<const Module> load(int ordinal, std::string_view binary);

 private:
  std::mutex mutex_;
  std::map<std::pair<int, std::string>, std::shared_ptr<const Module>> modules_;
};

/// The shared memory that each of `blocks` resident blocks can have.
int shared_bytes_each(const Target& target, int blocks);

/// A dependent launch puts its blocks wherever the previous kernel first leaves room, so a small grid can crowd some
/// multiprocessors and leave others idle. This one asks for so much shared memory that none takes more than its share.
Grid evenly_spread(const Target& target, Grid grid);

/// A kernel with its grid. It takes one struct of parameters, and may be a dependent launch: it must call
/// `isa::await_earlier_grids` before it touches global memory.
class Launcher {
 public:
  Launcher(std::shared_ptr<const Module> module, const Target& target, const char* name, Grid grid);

  template <class Params>
  void operator()(const Params& params, void* stream) const {
    module_->note_launch(stream);
    vendor::launch(kernel_, grid_, dependent_, &params, stream);
  }

 private:
  std::shared_ptr<const Module> module_;
  void* kernel_;
  Grid grid_;
  bool dependent_;
};

/// Enough blocks for `count` items, `each` to a block, but no more than a grid can have. Kernels stride over the rest.
std::int64_t blocks_for(std::int64_t count, std::int64_t each = 1);

}  // namespace strop::gpu
