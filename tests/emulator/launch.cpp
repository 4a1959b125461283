#include "emulator/launch.hpp"

#include <dlfcn.h>
#include <elf.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

namespace strop::emulator {

void* load_module(const void* image) {
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  const auto bytes = static_cast<ssize_t>(header.e_shoff + std::size_t{header.e_shnum} * header.e_shentsize);
  std::string path = std::filesystem::temp_directory_path() / "strop-module-XXXXXX";
  const int file = mkstemp(path.data());
  const bool written = write(file, image, bytes) == bytes;
  close(file);
  void* module = written ? dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) : nullptr;
  unlink(path.c_str());
  return module;
}

bool unload_module(void* module) { return dlclose(module) == 0; }

const Kernel* find_kernel(void* module, const char* name) {
  return static_cast<const Kernel*>(dlsym(module, (std::string(name) + "_entry").c_str()));
}

Launch::Launch(const Kernel& launched, const Grid& its_grid, void* const* given) : kernel(launched), grid(its_grid) {
  for (const unsigned* bytes = kernel.argument_bytes; *bytes != 0; ++bytes, ++given)
    arguments.emplace_back(static_cast<const char*>(*given), static_cast<const char*>(*given) + *bytes);
}

void Launch::run() const {
  std::vector<const void*> addresses;
  addresses.reserve(arguments.size());
  for (const std::vector<char>& argument : arguments) addresses.push_back(argument.data());
  run_grid(kernel, addresses.data(), grid);
}

void enqueue(Launch launch, Stream* stream) {
  if (stream == nullptr || !stream->capture) return launch.run();
  stream->capture->launches.push_back(std::move(launch));
}

}  // namespace strop::emulator
