#include "strop/context.hpp"

#include <algorithm>

#include "dispatch/dispatcher.hpp"
#include "problem/fail.hpp"
#include "strop/plugin/abi.hpp"

namespace strop {

using namespace detail;

struct Context::State {
  /// A platform's devices are counted on first use, so that a program for the CPU never starts a GPU's driver.
  struct Platform {
    FoundPlugin* found;
    std::optional<std::vector<Device>> devices{};

    const strop_platform& table() const { return *found->plugin->table().platform; }
  };

  explicit State(const Options& options)
      : library(std::make_shared<Library>(options)),
        plugins(load_plugins(library->settings)),
        cache_size(options.plan_cache_size) {
    for (FoundPlugin& found : plugins) {
      if (found.plugin) add(found);
    }
    std::ranges::stable_sort(library->families, std::greater{},
                             [](const Family& each) { return each.info().priority; });
    for (const Family& family : library->families) registry.families.push_back(family.info());
  }

  void add(FoundPlugin& found) {
    const strop_plugin& table = found.plugin->table();
    if (table.platform != nullptr) platforms.push_back({&found});
    for (const strop_family* family : std::span(table.families, table.family_count)) {
      if (std::ranges::any_of(library->families,
                              [&](const Family& each) { return each.info().name == family->name; })) {
        library->settings->log.warn(
            fmt::format("the family {} of the plug-in {} is left out: its name is taken", family->name, table.name));
      } else {
        library->families.emplace_back(found.plugin, family);
      }
    }
  }

  Device open(const Platform& platform, int ordinal, const std::string& architecture) const {
    auto processor = std::make_shared<Processor>(platform.found->plugin, ordinal, architecture);
    return Device(std::make_shared<Dispatcher>(library, std::move(processor), cache_size));
  }

  const std::vector<Device>& devices_of(Platform& platform) {
    const std::scoped_lock lock(mutex);
    if (platform.devices) return *platform.devices;
    std::vector<Device>& devices = platform.devices.emplace();
    std::int32_t count = 0;
    const auto noting_failure = [&](auto step) {
      try {
        step();
      } catch (const Error& error) {
        platform.found->info.reason = error.what();
      }
    };
    noting_failure([&] { plugin::call(platform.table().count, platform.table().self, &count); });
    for (int ordinal = 0; ordinal < count; ++ordinal)
      noting_failure([&] { devices.push_back(open(platform, ordinal, "")); });
    return devices;
  }

  std::shared_ptr<Library> library;
  std::vector<FoundPlugin> plugins;
  std::size_t cache_size;
  std::vector<Platform> platforms;
  Registry registry;
  ForkSafeMutex mutex;
};

Context::Context() : Context(Options{}) {}

Context::Context(const Options& options) : state_(std::make_shared<State>(options)) {}

std::vector<Device> Context::devices() const {
  std::vector<Device> all;
  for (State::Platform& platform : state_->platforms) {
    const std::vector<Device>& own = state_->devices_of(platform);
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

Device Context::device(std::string_view id) const {
  const std::string_view name = id.substr(0, id.find(':'));
  for (State::Platform& platform : state_->platforms) {
    if (platform.table().name != name) continue;
    const std::vector<Device>& devices = state_->devices_of(platform);
    if (devices.empty()) fail(ErrorCode::unsupported, "there is no device {}: {}", id, platform.found->info.reason);
    for (const Device& device : devices) {
      if (id == name || id == fmt::format("{}:{}", name, device.target().ordinal)) return device;
    }
  }
  const auto namesake =
      std::ranges::find(state_->plugins, name, [](const FoundPlugin& each) { return each.info.name; });
  if (namesake != state_->plugins.end() && !namesake->plugin) {
    fail(ErrorCode::unsupported, "there is no device {}: its plug-in did not load: {}", id, namesake->info.reason);
  }
  std::vector<std::string> ids;
  for (const Device& device : devices()) ids.push_back(device.id());
  reject("there is no device '{}'; the devices are {}", id, fmt::join(ids, ", "));
}

Device Context::default_device() const {
  for (State::Platform& platform : state_->platforms) {
    const std::vector<Device>& own = state_->devices_of(platform);
    if (!own.empty() && own.front().target().platform != "cpu") return own.front();
  }
  return device("cpu");
}

Device Context::architecture(std::string_view name) const {
  std::vector<std::string> reasons;
  for (const State::Platform& platform : state_->platforms) {
    try {
      return state_->open(platform, -1, std::string(name));
    } catch (const Error& error) {
      reasons.push_back(fmt::format("{}: {}", platform.table().name, error.what()));
    }
  }
  reject("no plug-in knows the architecture '{}' ({})", name, fmt::join(reasons, "; "));
}

std::vector<PluginInfo> Context::plugins() const {
  devices();  // Counting them brings out the reason why a platform has none.
  std::vector<PluginInfo> infos;
  infos.reserve(state_->plugins.size());
  for (const FoundPlugin& found : state_->plugins) infos.push_back(found.info);
  return infos;
}

const Registry& Context::registry() const { return state_->registry; }

const std::filesystem::path& Context::database_path() const { return state_->library->settings->database; }

std::string_view version() { return STROP_VERSION; }

}  // namespace strop
