// Part of a wheel's CUDA plug-in. NVRTC opens its built-ins by name, and in NVIDIA's wheels has no search path that
// leads to them. A library that is already open answers to its name, so they are opened with the plug-in.
#include <dlfcn.h>

#include <filesystem>

namespace {

[[gnu::constructor]] void open_nvrtc_builtins() {
  Dl_info plugin{};
  if (dladdr(reinterpret_cast<const void*>(&open_nvrtc_builtins), &plugin) == 0) return;
  const auto nvidia = std::filesystem::path(plugin.dli_fname).parent_path() / "../../../nvidia";
  for (const char* folder : {"cu13", "cuda_nvrtc"}) {
    std::error_code absent;
    for (const auto& file : std::filesystem::directory_iterator(nvidia / folder / "lib", absent)) {
      if (file.path().filename().string().starts_with("libnvrtc-builtins.so.")) dlopen(file.path().c_str(), RTLD_LAZY);
    }
  }
}

}  // namespace
