#include "support/environment.hpp"

#include <cstdlib>
#include <fstream>
#include <system_error>

#include "runtime/text_file.hpp"

namespace strop::test {
namespace {

namespace fs = std::filesystem;

void assign(const std::string& name, const std::optional<std::string>& value) {
  if (value) {
    setenv(name.c_str(), value->c_str(), 1);
  } else {
    unsetenv(name.c_str());
  }
}

}  // namespace

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

fs::path source_directory() {
  const std::string given = variable("STROP_SOURCE_DIR");
  return fs::absolute(given.empty() ? STROP_SOURCE_DIR : given);
}

fs::path binary_directory() { return fs::read_symlink("/proc/self/exe").parent_path(); }

std::optional<fs::path> test_data(std::string_view name) {
  const fs::path root = variable("STROP_TEST_DATA");
  if (root.empty() || !fs::exists(root / name)) return std::nullopt;
  return fs::absolute(root / name);
}

fs::path shared_cache_directory() {
  if (const std::string given = variable("STROP_TEST_CACHE_DIR"); !given.empty()) return fs::absolute(given);
  static const TemporaryDirectory own;
  return own.path();
}

bool low_effort() { return variable("STROP_TEST_EFFORT") == "low"; }

TemporaryDirectory::TemporaryDirectory() {
  std::string name = fs::temp_directory_path() / "strop-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category(), name);
  path_ = name;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path TemporaryDirectory::write(std::string_view name, std::string_view bytes) const {
  fs::path path = path_ / name;
  fs::create_directories(path.parent_path());
  std::ofstream file(path, std::ios::binary);
  if (!(file << bytes << std::flush)) throw std::system_error(errno, std::generic_category(), path);
  return path;
}

std::string TemporaryDirectory::read(std::string_view name) const {
  return detail::read_file(path_ / name, detail::largest_text_file);
}

ScopedVariable::ScopedVariable(std::string name, const std::optional<std::string>& value) : name_(std::move(name)) {
  if (const char* before = std::getenv(name_.c_str())) before_ = before;
  assign(name_, value);
}

ScopedVariable::~ScopedVariable() { assign(name_, before_); }

void hide_onednn(bool hidden) {
  static const std::string given = variable("STROP_ONEDNN");
  setenv("STROP_ONEDNN", hidden ? "absent" : given.c_str(), 1);
}

}  // namespace strop::test
