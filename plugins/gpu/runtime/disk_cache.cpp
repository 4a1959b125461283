#include "gpu/runtime/disk_cache.hpp"

#include <fmt/format.h>

#include <cstring>
#include <fstream>
#include <random>
#include <sstream>

#include "gpu/runtime/sources.hpp"
#include "gpu/runtime/vendor.hpp"

namespace strop::gpu {
namespace {

namespace fs = std::filesystem;

std::string seal(const std::string& key, std::string_view binary) { return digest(key + digest(binary)); }

std::optional<std::string> read_sealed(const fs::path& path, const std::string& key) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  std::string bytes = std::move(contents).str();
  const std::size_t length = seal(key, "").size();
  if (bytes.size() <= length || !bytes.starts_with(seal(key, std::string_view(bytes).substr(length)))) return {};
  return std::move(bytes.erase(0, length));
}

void make_directory(const fs::path& path, fs::perms permissions) {
  if (fs::create_directories(path)) fs::permissions(path, permissions);
}

}  // namespace

bool DiskCache::is_safe(fs::path path) const {
  const fs::path root = host_.cache_directory();
  if (root.empty()) return false;
  fs::path open;
  for (int level = 0; level < 4; ++level, path = path.parent_path()) {  // File, compiler, platform, root.
    std::error_code missing;
    const fs::perms permissions = fs::status(path, missing).permissions();
    if (!missing && (permissions & fs::perms::others_write) != fs::perms::none) open = path;
  }
  if (open.empty()) return true;
  host_.log(STROP_LOG_WARNING,
            fmt::format("the compile cache is not used, since anyone can write to {}", open.string()));
  return false;
}

std::optional<std::string> DiskCache::find(const std::string& compiler, const std::string& key) const {
  const fs::path folder = host_.cache_directory() / vendor::platform();
  std::vector<fs::path> paths{folder / compiler / key};
  if (compiler.empty()) {
    paths.clear();
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored))
      paths.push_back(entry.path() / key);
  }
  for (const fs::path& path : paths) {
    if (!is_safe(path)) continue;
    if (std::optional<std::string> binary = read_sealed(path, key)) return binary;
  }
  return std::nullopt;
}

void DiskCache::store(const std::string& compiler, const std::string& key, const std::string& binary) const {
  const fs::path root = host_.cache_directory();
  const fs::path path = root / vendor::platform() / compiler / key;
  if (host_.read_only() || !is_safe(path)) return;
  const fs::path draft = fmt::format("{}.{:x}.new", path.string(), std::random_device{}());
  try {
    make_directory(root, fs::perms{0700});
    make_directory(root / vendor::platform(), fs::perms{0755});
    make_directory(path.parent_path(), fs::perms{0755});
    std::ofstream file(draft, std::ios::binary);
    if (!(file << seal(key, binary) << binary << std::flush)) throw std::system_error(errno, std::generic_category());
    fs::permissions(draft, fs::perms{0644});
    fs::rename(draft, path);
  } catch (const std::system_error& error) {
    std::error_code ignored;
    fs::remove(draft, ignored);
    host_.log(STROP_LOG_WARNING,
              fmt::format("cannot write to the compile cache {}: {}", root.string(), error.code().message()));
  }
}

}  // namespace strop::gpu
