#pragma once

#include "strop/plugin.hpp"

namespace strop::gpu {

/// Binaries as `<cache directory>/<platform>/<compiler>/<key>`. Each file starts with a digest of its key and contents,
/// and is published by renaming. Nothing here fails: a binary that cannot be read is compiled again.
class DiskCache {
 public:
  explicit DiskCache(plugin::Host host) : host_(host) {}

  /// With an empty `compiler`, any compiler's binary will do.
  std::optional<std::string> find(const std::string& compiler, const std::string& key) const;
  void store(const std::string& compiler, const std::string& key, const std::string& binary) const;

 private:
  /// Whether code from this place and its parents within the cache can be trusted.
  bool is_safe(std::filesystem::path path) const;

  plugin::Host host_;
};

}  // namespace strop::gpu
