#pragma once

#include <algorithm>

#include "support/sandbox.hpp"

namespace strop::test {

/// A compile cache that starts empty, and the log of the contexts that use it.
class Compilations {
 public:
  std::filesystem::path cache() const { return sandbox_.directory() / "cache"; }

  /// A new context each time, as a new process would have.
  Context context(Context::Options options = {}) {
    options.database = sandbox_.database();
    options.cache_directory = cache();
    options.log_level = LogLevel::info;
    options.log = [this](LogLevel level, std::string_view message) {
      (level == LogLevel::warning ? warnings : notes).emplace_back(message);
    };
    return Context(options);
  }

  Device architecture(std::string_view name, Context::Options options = {}) {
    return context(std::move(options)).architecture(name);
  }

  std::ptrdiff_t count() const {
    return std::ranges::count_if(notes, [](const std::string& note) { return note.starts_with("compiled "); });
  }

  std::vector<std::string> notes;
  std::vector<std::string> warnings;

 private:
  Sandbox sandbox_;
};

}  // namespace strop::test
