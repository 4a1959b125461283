// Kernels as shared libraries of the host, whose threads block.hpp runs.
#include <dlfcn.h>
#include <fmt/format.h>

#include <filesystem>

#include "emulator/rtc.hpp"

namespace strop::emulator {
namespace {

/// Finds each `name(Params const __grid_constant__ p)`.
std::string entries(std::string_view text) {
  constexpr std::string_view marker = " const __grid_constant__";
  std::string lines;
  for (std::size_t at = text.find(marker); at != std::string_view::npos; at = text.find(marker, at + 1)) {
    const std::size_t bracket = text.rfind('(', at);
    const std::size_t name = text.rfind(' ', bracket) + 1;
    lines += fmt::format("STROP_ENTRY({0}, ::strop::gpu::{0})\n", text.substr(name, bracket - name));
  }
  return lines;
}

std::string this_library() {
  Dl_info info{};
  dladdr(reinterpret_cast<const void*>(&entries), &info);
  return std::filesystem::absolute(info.dli_fname);
}

}  // namespace

std::string host_command(Program& program, const std::string& prelude) {
  std::string exported = "\n";
  for (const auto& [name, text] : program.files) exported += entries(text);
  for (const std::string& kernel : program.kernels) exported += fmt::format("STROP_ENTRY({0}, {0})\n", kernel);
  program.files["kernel.cpp"] = fmt::format("#include \"{}\"\n{}{}", prelude, program.files["kernel.cpp"], exported);
  for (const auto& [name, text] : embedded_files()) program.files[name] = text;
  return fmt::format("{} kernel.cpp '{}' -lgcc", STROP_KERNEL_COMMAND, this_library());
}

std::size_t host_compiler_digest() {
  std::string all = STROP_KERNEL_COMMAND + this_library();
  for (const SourceFile& file : embedded_files()) all += file.text;
  return std::hash<std::string>{}(all);
}

}  // namespace strop::emulator
