// The C++ way to write a plug-in: implement plugin::Family, list the families in a Manifest, and name the function
// that makes it in STROP_PLUGIN. A plug-in links nothing of libstrop.
#pragma once

#include <filesystem>

#include "strop/plugin/attention.hpp"
#include "strop/plugin/index.hpp"
#include "strop/plugin/merge.hpp"
#include "strop/plugin/norm.hpp"
#include "strop/plugin/operations.hpp"
#include "strop/plugin/pointwise.hpp"
#include "strop/plugin/reduce.hpp"
#include "strop/plugin/resample.hpp"
#include "strop/plugin/scaled_gemm.hpp"
#include "strop/plugin/tables.hpp"

namespace strop::plugin {

/// The settings and the log of the context that opened the plug-in. It may be kept.
class Host {
 public:
  explicit Host(const strop_host& raw) : raw_(&raw) {}

  /// Empty where there is none.
  std::filesystem::path cache_directory() const { return raw_->cache_directory; }
  bool read_only() const { return (raw_->flags & STROP_HOST_READ_ONLY) != 0; }
  bool never_compile() const { return (raw_->flags & STROP_HOST_NEVER_COMPILE) != 0; }
  void log(strop_log_level level, const std::string& message) const { raw_->log(raw_->self, level, message.c_str()); }

 private:
  const strop_host* raw_;
};

struct Manifest {
  const char* name = "";
  std::shared_ptr<Platform> platform{};
  std::vector<std::unique_ptr<Family>> families{};
};

/// Implements `strop_plugin_open`.
inline strop_status open(Manifest (*describe)(Host), const strop_host* host, const strop_plugin** result,
                         strop_error* error) noexcept {
  struct Opened {
    std::optional<tables::PlatformTable> platform;
    std::list<tables::FamilyTable> families;
    std::vector<const strop_family*> list;
    strop_plugin table{};
  };
  return guarded(error, [&] {
    Manifest manifest = describe(Host(*host));
    auto opened = std::make_unique<Opened>();
    for (std::unique_ptr<Family>& family : manifest.families) {
      opened->list.push_back(opened->families.emplace_back(std::move(family)).table());
    }
    opened->table = {.size = sizeof(strop_plugin),
                     .self = opened.get(),
                     .name = manifest.name,
                     .platform = manifest.platform ? opened->platform.emplace(manifest.platform).table() : nullptr,
                     .family_count = opened->list.size(),
                     .families = opened->list.data(),
                     .close = [](void* self) { delete static_cast<Opened*>(self); }};
    *result = &opened.release()->table;
  });
}

}  // namespace strop::plugin

/// Exports the two entry points. `describe` is a `strop::plugin::Manifest (strop::plugin::Host)`.
#define STROP_PLUGIN(describe)                                                                                         \
  extern "C" uint32_t strop_plugin_abi_version() { return STROP_ABI_VERSION; }                                         \
  extern "C" strop_status strop_plugin_open(const strop_host* host, const strop_plugin** result, strop_error* error) { \
    return ::strop::plugin::open(describe, host, result, error);                                                       \
  }
