#include "runtime/settings.hpp"

#include <array>
#include <charconv>
#include <cstdlib>
#include <sstream>

#include "problem/fail.hpp"
#include "strop/names.hpp"

namespace strop::detail {
namespace {

namespace fs = std::filesystem;

constexpr auto level_names = std::to_array<std::string_view>({"debug", "info", "warning", "off"});
constexpr std::size_t remembered_warnings = 1024;
constexpr double default_timeout_seconds = 10;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool switch_variable(const char* name) {
  const std::string value = variable(name);
  if (value.empty() || value == "0" || value == "false") return false;
  if (value == "1" || value == "true") return true;
  reject("{} is '{}', but must be 0 or 1", name, value);
}

LogLevel level_variable() {
  const std::string value = variable("STROP_LOG");
  if (value.empty()) return LogLevel::warning;
  if (const auto level = value_in<LogLevel>(level_names, value)) return *level;
  reject("STROP_LOG is '{}', but must be one of {}", value, fmt::join(level_names, ", "));
}

double chosen_timeout(std::optional<double> option) {
  const std::string text = option ? fmt::to_string(*option) : variable("STROP_TIMEOUT");
  if (text.empty()) return default_timeout_seconds;
  double seconds = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, seconds).ptr == end && seconds > 0) return seconds;
  reject("{} is '{}', but must be a positive number of seconds", option ? "the timeout" : "STROP_TIMEOUT", text);
}

/// Absolute, so that it survives a change of directory.
fs::path chosen_path(const std::optional<fs::path>& option, const char* name, const fs::path& fallback) {
  fs::path path = option.value_or(variable(name));
  if (!option && path.empty()) path = fallback;
  return path.empty() ? path : fs::absolute(path);
}

fs::path default_cache_directory() {
  if (const fs::path xdg = variable("XDG_CACHE_HOME"); xdg.is_absolute()) return xdg / "strop";
  if (const fs::path home = variable("HOME"); !home.empty()) return home / ".cache" / "strop";
  return {};
}

}  // namespace

Log::Log(LogLevel threshold, std::function<void(LogLevel, std::string_view)> sink)
    : threshold_(threshold), sink_(std::move(sink)) {}

void Log::write(LogLevel level, const std::string& message) const noexcept try {
  if (level < threshold_ || level >= LogLevel::off) return;
  const std::scoped_lock lock(mutex_);
  if (warnings_.size() == remembered_warnings) warnings_.clear();
  if (level == LogLevel::warning && !warnings_.insert(message).second) return;
  if (sink_) {
    sink_(level, message);
  } else {
    fmt::print(stderr, "strop: {}: {}\n", name_in(level_names, level), message);
  }
} catch (...) {
  // A log that cannot be written must not stop the computation.
  return;
}

Settings::Settings(const Context::Options& options)
    : cache_directory(chosen_path(options.cache_directory, "STROP_CACHE_DIR", default_cache_directory())),
      database(chosen_path(options.database, "STROP_DB", cache_directory.empty() ? "" : cache_directory / "tuning.db")),
      site_database(chosen_path(options.site_database, "STROP_SITE_DB", {})),
      record(chosen_path(options.record, "STROP_RECORD", {})),
      plugin_path(options.plugin_path),
      read_only(options.read_only ? *options.read_only : switch_variable("STROP_READ_ONLY")),
      never_compile(options.never_compile ? *options.never_compile : switch_variable("STROP_NEVER_COMPILE")),
      isolate(options.isolate ? *options.isolate : switch_variable("STROP_ISOLATE")),
      timeout_seconds(chosen_timeout(options.timeout_seconds)),
      log(options.log_level ? *options.log_level : level_variable(), options.log) {
  std::istringstream list(variable("STROP_PLUGIN_PATH"));
  for (std::string entry; std::getline(list, entry, ':');) {
    if (!entry.empty()) plugin_path.emplace_back(entry);  // An empty entry does not mean the working directory.
  }
}

}  // namespace strop::detail
