#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "strop/device.hpp"
#include "strop/registry.hpp"

namespace strop {

/// The values are those of `strop_log_level` in the plug-in ABI.
enum class LogLevel { debug, info, warning, off };

struct PluginInfo {
  std::string name{};
  std::filesystem::path path{};  ///< Empty for the embedded one.
  bool loaded = false;
  std::string reason{};  ///< Why it did not load, or why it offers no device.
};

/// Loads the plug-ins and holds the database. Cheap to copy, and safe to use from many threads.
class STROP_API Context {
 public:
  /// What is left out comes from the environment variable named beside it, and failing that from the default.
  struct Options {
    std::optional<std::filesystem::path> database{};         ///< STROP_DB; `tuning.db` in the cache directory.
    std::optional<std::filesystem::path> site_database{};    ///< STROP_SITE_DB; read-only, beneath the user's.
    std::optional<std::filesystem::path> cache_directory{};  ///< STROP_CACHE_DIR; `$XDG_CACHE_HOME/strop`.
    std::vector<std::filesystem::path> plugin_path{};        ///< Searched before STROP_PLUGIN_PATH.
    std::optional<bool> read_only{};                         ///< STROP_READ_ONLY; writes no database or cache.
    std::optional<bool> never_compile{};                     ///< STROP_NEVER_COMPILE; cached binaries only.
    std::optional<LogLevel> log_level{};                     ///< STROP_LOG; `warning`.
    std::function<void(LogLevel, std::string_view)> log{};   ///< Standard error.
    std::size_t plan_cache_size = 4096;                      ///< For each device.
    std::optional<bool> isolate{};                           ///< STROP_ISOLATE; tunes in a worker process.
    std::optional<double> timeout_seconds{};                 ///< STROP_TIMEOUT; 10. When a worker counts as hung.
    std::optional<std::filesystem::path> record{};           ///< STROP_RECORD; a workload that gains what is planned.
  };

  Context();
  explicit Context(const Options& options);

  std::vector<Device> devices() const;
  /// By id: "cpu", "cuda:1", or "cuda" for the first.
  Device device(std::string_view id) const;
  /// The first GPU if there is one, else the CPU.
  Device default_device() const;
  /// A stand-in for a device such as "sm_90", which can explain and compile but not run.
  Device architecture(std::string_view name) const;

  std::vector<PluginInfo> plugins() const;
  const Registry& registry() const;
  /// The user's tuning database, which need not exist yet. Empty if there is no place for one.
  const std::filesystem::path& database_path() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// "major.minor.patch"
STROP_API std::string_view version();

}  // namespace strop
