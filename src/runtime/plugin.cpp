#include "runtime/plugin.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "problem/fail.hpp"
#include "runtime/fork.hpp"
#include "strop/plugin/abi.hpp"

extern "C" strop_status strop_cpu_plugin_open(const strop_host*, const strop_plugin**, strop_error*);

namespace strop::detail {
namespace {

namespace fs = std::filesystem;

/// Throws if the place cannot be read.
std::vector<fs::path> libraries_in(const fs::path& place) try {
  if (fs::is_regular_file(place)) return {fs::absolute(place)};
  std::vector<fs::path> libraries;
  for (const fs::directory_entry& entry : fs::directory_iterator(place)) {
    if (entry.path().extension() == ".so") libraries.push_back(fs::absolute(entry.path()));
  }
  std::ranges::sort(libraries);
  return libraries;
} catch (const fs::filesystem_error& error) {
  fail(ErrorCode::io_failed, "{}", error.code().message());
}

/// Without the trailing fields that a table may leave out.
template <class Table>
constexpr std::size_t least_size = sizeof(Table);
template <>
constexpr std::size_t least_size<strop_family> = offsetof(strop_family, understands);
template <>
constexpr std::size_t least_size<strop_platform> = offsetof(strop_platform, bundle);

/// Refuses a table that is too short, or in which one of `fields` is null.
template <class Table, class... Fields>
void require_complete(std::string_view what, const Table* table, Fields Table::*... fields) {
  if (table == nullptr) fail(ErrorCode::unsupported, "gives a null {}", what);
  if (table->size < least_size<Table>) {
    fail(ErrorCode::unsupported, "gives a {} of {} bytes, but it needs {}", what, table->size, least_size<Table>);
  }
  if (((table->*fields == nullptr) || ...)) fail(ErrorCode::unsupported, "leaves a field of its {} null", what);
}

void check_parts(const strop_plugin& plugin) {
  if (plugin.platform != nullptr) {
    using P = strop_platform;
    require_complete("strop_platform", plugin.platform, &P::name, &P::count, &P::describe, &P::enter, &P::leave,
                     &P::allocate, &P::release, &P::create_stream, &P::destroy_stream, &P::copy, &P::fill,
                     &P::synchronize, &P::is_capturing, &P::record, &P::replay, &P::discard, &P::compare);
  }
  for (std::size_t index = 0; index < plugin.family_count; ++index) {
    using F = strop_family;
    const F* family = plugin.families != nullptr ? plugin.families[index] : nullptr;
    require_complete("strop_family", family, &F::name, &F::summary, &F::platform, &F::operations, &F::architectures,
                     &F::version, &F::supports, &F::space, &F::estimate, &F::compile, &F::load);
    // A candidate's name is split at its first colon.
    if (const std::string_view name = family->name; name.empty() || name.find(':') != std::string_view::npos) {
      fail(ErrorCode::unsupported, "names a family '{}', but a name can neither be empty nor hold a colon", name);
    }
  }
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
  auto plugin = std::make_shared<Plugin>(symbol<decltype(strop_plugin_open)>(library, "strop_plugin_open"), settings);
  check_parts(plugin->table());
  return plugin;
}

/// Why an earlier plug-in takes this one's place; empty if none does.
std::string rival(const strop_plugin& table, std::span<const FoundPlugin> found) {
  for (const auto& [info, plugin] : found) {
    if (!plugin) continue;
    if (info.name == table.name) return fmt::format("a plug-in named {} is loaded already", info.name);
    const strop_platform* platform = plugin->table().platform;
    if (platform != nullptr && table.platform != nullptr && std::string_view(platform->name) == table.platform->name) {
      return fmt::format("the platform {} comes from the plug-in {} already", platform->name, info.name);
    }
  }
  return {};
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
  require_complete("strop_plugin", table_, &strop_plugin::name, &strop_plugin::close);
}

std::vector<FoundPlugin> load_plugins(const std::shared_ptr<const Settings>& settings) {
  const ForkDelay delay;
  std::vector<FoundPlugin> found{{{"cpu", {}, true}, std::make_shared<Plugin>(strop_cpu_plugin_open, settings)}};
  const auto skip = [&](const fs::path& path, const std::string& reason, LogLevel level) {
    found.push_back({{path.stem(), path, false, reason}});
    settings->log.write(level, fmt::format("skipped the plug-in {}: {}", path.string(), reason));
  };
  const auto load = [&](const fs::path& place, LogLevel level) {
    std::vector<fs::path> paths;
    try {
      paths = libraries_in(place);
    } catch (const Error& error) {
      skip(place, error.what(), level);
    }
    for (const fs::path& path : paths) {
      try {
        const std::shared_ptr<const Plugin> plugin = open_library(path, settings);
        if (const std::string reason = rival(plugin->table(), found); !reason.empty()) {
          skip(path, reason, LogLevel::info);
        } else {
          found.push_back({{plugin->table().name, path, true}, plugin});
        }
      } catch (const Error& error) {
        skip(path, error.what(), level);
      }
    }
  };
  // What the user has asked for must not go missing in silence.
  for (const fs::path& place : settings->plugin_path) load(place, LogLevel::warning);
  std::error_code ignored;
  if (const fs::path own = directory_beside_library(); fs::exists(own, ignored)) load(own, LogLevel::info);
  return found;
}

}  // namespace strop::detail
