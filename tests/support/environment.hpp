// Where a test finds its files, and how it changes its surroundings for a while.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace strop::test {

/// Empty if it is not set.
std::string variable(const char* name);

/// STROP_SOURCE_DIR, else the tree that the tests were built from.
std::filesystem::path source_directory();
/// The `bin` that holds this executable, wherever it has been moved.
std::filesystem::path binary_directory();
/// A file or folder under STROP_TEST_DATA. Where it is absent, a test reports a skip.
std::optional<std::filesystem::path> test_data(std::string_view name);
/// The compile cache that tests share: STROP_TEST_CACHE_DIR, else one that lasts as long as this process.
std::filesystem::path shared_cache_directory();
/// STROP_TEST_EFFORT=low, for devices that are emulated or run under a sanitizer.
bool low_effort();

/// A private folder, removed with all that it holds.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

  /// Creates or replaces a file, and gives its path.
  std::filesystem::path write(std::string_view name, std::string_view bytes) const;
  std::string read(std::string_view name) const;

 private:
  std::filesystem::path path_;
};

/// Sets an environment variable, or without a value unsets it, until the end of the scope.
class ScopedVariable {
 public:
  ScopedVariable(std::string name, const std::optional<std::string>& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  std::string name_;
  std::optional<std::string> before_;
};

/// Tests give the same results with and without oneDNN, since only those of the kernels let its plug-in find it.
void hide_onednn(bool hidden);

}  // namespace strop::test
