// The compiler's half of gpu/runtime/vendor.hpp, on hipRTC.
#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <sstream>

#include "gpu/runtime/vendor.hpp"
#include "hip/library.hpp"
#include "hip/targets.hpp"

namespace strop::hip {
namespace {

constexpr std::string_view target_option = "--offload-arch=";

const SharedLibrary& hiprtc_library() {
  static const SharedLibrary opened = open_rocm_library("STROP_HIPRTC", "libhiprtc");
  return opened;
}

const gpu::Rtc& hiprtc() {
  static const gpu::Rtc opened(hiprtc_library(), "hiprtc", "Code");
  return opened;
}

/// hipRTC reports one version in every release, so its file has to tell them apart.
std::string name_of_hiprtc() {
  Dl_info info{};
  dladdr(hiprtc_library().symbol<void>("hiprtcCompileProgram"), &info);
  const std::filesystem::path path = std::filesystem::canonical(info.dli_fname);
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return fmt::format("{}-{:.8}", path.filename().string(), gpu::digest(contents.view()));
}

/// hipRTC ends the process on a target that it does not know. The compiler behind it merely says so.
void require_known(const std::string& architecture) {
  static std::mutex mutex;
  static std::map<std::string, bool> known;
  const std::scoped_lock lock(mutex);
  if (!known.contains(architecture)) {
    const gpu::Compiled probe = hiprtc().compile({.source = "\n",
                                                  .path = "probe.hip",
                                                  .options = {"--offload-arch=gfx90a", "--hiprtc-no-builtin-header",
                                                              "-Xclang", "-target-cpu", "-Xclang", architecture}});
    known[architecture] = probe.log.find("unknown target") == std::string::npos;
  }
  if (known[architecture]) return;
  throw Error(ErrorCode::unsupported,
              fmt::format("{} is too old for {} (STROP_HIPRTC can give the path of a newer one)",
                          gpu::vendor::compiler_version(), architecture));
}

}  // namespace
}  // namespace strop::hip

namespace strop::gpu::vendor {

std::string compiler_version() try {
  static const std::string name = hip::name_of_hiprtc();
  return name;
} catch (const Error&) {
  return {};
}

std::vector<std::string> compiler_options(const Target& target) {
  return {fmt::format("{}{}", hip::target_option, target.architecture), "-std=c++20", "-w",
          fmt::format("-DSTROP_GENERATION={}", static_cast<int>(hip::architecture_of(target).generation))};
}

Compiled compile(const Target& target, const std::string& source, std::vector<std::string> options) {
  hip::require_known(target.architecture);
  const std::string whole = "#include \"instructions.cuh\"\n" + source;
  return hip::hiprtc().compile({whole, "kernel.hip", included_files(whole), std::move(options)});
}

std::vector<std::string> options_for_user(const Target& target, std::vector<std::string> options) {
  // The device decides. Another name could end the process.
  std::erase_if(options, [](const std::string& option) {
    return option.starts_with(hip::target_option) || option.starts_with("--gpu-architecture");
  });
  options.insert(options.begin(), {fmt::format("{}{}", hip::target_option, target.architecture), "-std=c++17"});
  return options;
}

Compiled compile_for_user(const Target& target, TranslationUnit unit) {
  hip::require_known(target.architecture);
  const std::filesystem::path path = std::filesystem::absolute(unit.path);
  unit.path = "kernel.hip";
  unit.options.insert(unit.options.end(),
                      {"-I" + path.parent_path().string(), "-I" + hip::rocm_directory() + "/include"});
  // hipRTC brings what these declare.
  for (const char* name : {"hip/hip_runtime.h", "hip/hip_fp16.h", "hip/hip_bfloat16.h"})
    unit.headers.push_back({name, "\n"});
  return hip::hiprtc().compile(unit);
}

}  // namespace strop::gpu::vendor
