#pragma once

#include "gpu/runtime/runtime.hpp"

namespace strop::gpu {

/// A platform's `compare`, by a kernel on the current device.
class Comparer {
 public:
  Comparer(plugin::Platform& platform, std::shared_ptr<Runtime> runtime)
      : platform_(platform), runtime_(std::move(runtime)) {}

  std::int64_t operator()(int ordinal, const strop_comparison& comparison, Stream stream);

 private:
  struct Loaded {
    Launcher launch;
    std::shared_ptr<void> verdict;
  };

  const Loaded& loaded_on(int ordinal);

  plugin::Platform& platform_;
  std::shared_ptr<Runtime> runtime_;
  std::mutex mutex_;
  std::map<int, Loaded> loaded_;
};

}  // namespace strop::gpu
