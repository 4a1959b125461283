// hipRTC over a newer clang, for a target that the hipRTC at hand does not know. It has that one's built-in header.
#include <fmt/format.h>

#include <algorithm>

#include "common/shared_library.hpp"
#include "emulator/rtc.hpp"

std::string strop::emulator::command_for(Program& program) {
  static const SharedLibrary builtins("STROP_HIPRTC_BUILTINS", {STROP_OWN_HIP "/lib/libhiprtc-builtins.so.6"});
  program.files["hiprtc_runtime.h"].assign(builtins.symbol<const char>("__hipRTC_header"),
                                           *builtins.symbol<const unsigned>("__hipRTC_header_size"));
  const bool bare = std::erase(program.options, "--hiprtc-no-builtin-header") != 0;
  return fmt::format(
      "clang-22 -x hip -O3 --offload-device-only --no-gpu-bundle-output -nogpuinc -D__HIPCC_RTC__ {} "
      "-D__AMDGCN_WAVEFRONT_SIZE=64 "
      "--rocm-device-lib-path='{}/lib/amdgcn/bitcode' {} kernel.cpp",
      bare ? "" : "-include hiprtc_runtime.h", STROP_OWN_HIP, fmt::join(program.options, " "));
}
