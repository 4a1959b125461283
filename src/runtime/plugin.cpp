#include "runtime/plugin.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "problem/fail.hpp"
#include "strop/plugin/abi.hpp"

extern "C" strop_status strop_cpu_plugin_open(const strop_host*, const strop_plugin**, strop_error*);

namespace strop::detail {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> libraries_in(const fs::path& place) {
  std::error_code ignored;
  if (fs::is_regular_file(place, ignored)) return {fs::absolute(place)};
  std::vector<fs::path> libraries;
  for (const fs::directory_entry& entry : fs::directory_iterator(place, ignored)) {
    if (entry.path().extension() == ".so") libraries.push_back(fs::absolute(entry.path()));
  }
  std::ranges::sort(libraries);
  return libraries;
}

template <class Function>
Function* symbol(void* library, const char* name) {
  void* address = dlsym(library, name);
  if (address == nullptr) fail(ErrorCode::unsupported, "does not export {}", name);
  return reinterpret_cast<Function*>(address);
}

std::shared_ptr<const Plugin> open_library(const fs::path& path, const std::shared_ptr<const Settings>& settings) {
  // Never closed: threads and exit handlers of its own may still need its code.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(ErrorCode::unsupported, "{}", dlerror());
  const std::uint32_t abi = symbol<decltype(strop_plugin_abi_version)>(library, "strop_plugin_abi_version")();
  if (abi != STROP_ABI_VERSION) {
    fail(ErrorCode::unsupported, "is built for ABI version {}, but this library has {}", abi, STROP_ABI_VERSION);
  }
  return std::make_shared<Plugin>(symbol<decltype(strop_plugin_open)>(library, "strop_plugin_open"), settings);
}

}  // namespace

fs::path directory_beside_library() {
  Dl_info info{};
  if (dladdr(reinterpret_cast<const void*>(&directory_beside_library), &info) == 0) return {};
  std::error_code ignored;
  const fs::path library = fs::canonical(info.dli_fname, ignored);
  return library.empty() ? library : library.parent_path() / "strop";
}

Plugin::Plugin(decltype(&strop_plugin_open) open, std::shared_ptr<const Settings> settings)
    : settings_(std::move(settings)),
      host_{.size = sizeof(strop_host),
            .self = this,
            .cache_directory = settings_->cache_directory.c_str(),
            .flags = (settings_->read_only ? STROP_HOST_READ_ONLY : 0U) |
                     (settings_->never_compile ? STROP_HOST_NEVER_COMPILE : 0U),
            .log = [](void* self, strop_log_level level, const char* message) {
              static_cast<Plugin*>(self)->settings_->log.write(static_cast<LogLevel>(level), message);
            }} {
  plugin::call(open, &host_, &table_);
}

std::vector<FoundPlugin> load_plugins(const std::shared_ptr<const Settings>& settings) {
  std::vector<FoundPlugin> found{{{"cpu", {}, true}, std::make_shared<Plugin>(strop_cpu_plugin_open, settings)}};
  std::vector<fs::path> places = settings->plugin_path;
  for (const fs::path& place : places) {
    std::error_code ignored;
    if (!fs::exists(place, ignored)) found.push_back({{place.stem(), place, false, "no such file or directory"}});
  }
  places.push_back(directory_beside_library());
  for (const fs::path& place : places) {
    for (const fs::path& path : libraries_in(place)) {
      try {
        const std::shared_ptr<const Plugin> plugin = open_library(path, settings);
        const std::string name = plugin->table().name;
        if (std::ranges::any_of(found,
                                [&](const FoundPlugin& each) { return each.plugin && each.info.name == name; })) {
          fail(ErrorCode::unsupported, "a plug-in named {} is loaded already", name);
        }
        found.push_back({{name, path, true}, plugin});
      } catch (const Error& error) {
        found.push_back({{path.stem(), path, false, error.what()}});
        settings->log.info(fmt::format("skipped the plug-in {}: {}", path.string(), error.what()));
      }
    }
  }
  return found;
}

}  // namespace strop::detail
