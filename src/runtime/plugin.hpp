#pragma once

#include "runtime/settings.hpp"
#include "strop/plugin.h"

namespace strop::detail {

/// An opened plug-in. Whatever calls into it holds a share of it.
class Plugin {
 public:
  Plugin(decltype(&strop_plugin_open) open, std::shared_ptr<const Settings> settings);
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;
  ~Plugin() { table_->close(table_->self); }

  const strop_plugin& table() const { return *table_; }

 private:
  std::shared_ptr<const Settings> settings_;
  strop_host host_;
  const strop_plugin* table_ = nullptr;
};

struct FoundPlugin {
  PluginInfo info;
  std::shared_ptr<const Plugin> plugin{};  ///< Null if it did not load.
};

/// Where the plug-ins and the worker that come with the library lie.
std::filesystem::path directory_beside_library();

/// The embedded CPU plug-in, then those on the plug-in path, then those beside the library. Of two with one name
/// or one platform, the first is kept.
std::vector<FoundPlugin> load_plugins(const std::shared_ptr<const Settings>& settings);

}  // namespace strop::detail
