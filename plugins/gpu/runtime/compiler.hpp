#pragma once

#include <future>
#include <map>

#include "gpu/runtime/disk_cache.hpp"

namespace strop::gpu {

/// Turns source into a binary for a target, by way of a memory cache and a disk cache. It needs no device.
class Compiler {
 public:
  explicit Compiler(plugin::Host host) : host_(host), disk_(host) {}

  /// Threads that ask for the same binary share one compilation.
  plugin::Binary compile(const Target& target, const std::string& source);

 private:
  plugin::Binary produce(const Target& target, const std::string& key, const std::string& source,
                         std::vector<std::string> options) const;

  plugin::Host host_;
  DiskCache disk_;
  std::mutex mutex_;
  std::map<std::string, std::shared_future<plugin::Binary>> recent_;
};

}  // namespace strop::gpu
