#pragma once

#include <set>

#include "runtime/fork.hpp"
#include "strop/context.hpp"

namespace strop::detail {

class Log {
 public:
  Log(LogLevel threshold, std::function<void(LogLevel, std::string_view)> sink);

  LogLevel threshold() const { return threshold_; }

  /// A warning that has been given once is not given again.
  void write(LogLevel level, const std::string& message) const noexcept;
  void warn(const std::string& message) const noexcept { write(LogLevel::warning, message); }
  void info(const std::string& message) const noexcept { write(LogLevel::info, message); }

 private:
  LogLevel threshold_;
  std::function<void(LogLevel, std::string_view)> sink_;
  mutable ForkSafeMutex mutex_;
  mutable std::set<std::string> warnings_;
};

/// A context's options, with the environment and the defaults filled in. An empty path means that there is none.
struct Settings {
  explicit Settings(const Context::Options& options);

  std::filesystem::path cache_directory;
  std::filesystem::path database;
  std::filesystem::path site_database;
  std::filesystem::path record;
  std::vector<std::filesystem::path> plugin_path;
  bool read_only;
  bool never_compile;
  bool isolate;
  double timeout_seconds;
  Log log;
};

}  // namespace strop::detail
