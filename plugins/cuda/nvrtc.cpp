// The compiler's half of gpu/runtime/vendor.hpp, on NVRTC.
#include "cuda/nvrtc.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/cuda_library.hpp"
#include "cuda/targets.hpp"

namespace strop::cuda {
namespace {

const SharedLibrary& nvrtc_library() {
  static const SharedLibrary opened{"STROP_NVRTC", toolkit_library(cuda_sonames("libnvrtc"))};
  return opened;
}

gpu::Compiled run_nvrtc(gpu::TranslationUnit unit) {
  static const gpu::Rtc nvrtc(nvrtc_library(), "nvrtc", "CUBIN");
  // NVRTC's own cache would start the driver and write a second copy of each binary.
  if (nvrtc_version() >= std::pair(12, 9)) unit.options.emplace_back("--no-cache");
  return nvrtc.compile(unit);
}

}  // namespace

std::pair<int, int> nvrtc_version() {
  std::pair<int, int> numbers;
  nvrtc_library().symbol<int(int*, int*)>("nvrtcVersion")(&numbers.first, &numbers.second);
  return numbers;
}

}  // namespace strop::cuda

namespace strop::gpu::vendor {

std::string compiler_version() try {
  const auto [major, minor] = cuda::nvrtc_version();
  return fmt::format("nvrtc-{}.{}", major, minor);
} catch (const Error&) {
  return {};
}

std::vector<std::string> compiler_options(const Target& target) {
  return {cuda::architecture_option(target), "-std=c++20", "-default-device", "--ptxas-options=--warn-on-spills"};
}

Compiled compile(const Target& /*target*/, const std::string& source, std::vector<std::string> options) {
  Compiled compiled = cuda::run_nvrtc({source, "kernel.cu", included_files(source), std::move(options)});
  // This is how ptxas says that it has serialised the wgmma pipeline.
  if (compiled.log.find("Potential Performance Loss") != std::string::npos) compiled.failure = "ptxas";
  return compiled;
}

std::vector<std::string> options_for_user(const Target& target, std::vector<std::string> options) {
  // NVRTC always optimises, and refuses to be told so.
  std::erase_if(options, [](const std::string& option) { return option == "-O2" || option == "-O3"; });
  const auto names_target = [](const std::string& option) {
    return option.starts_with("-arch") || option.starts_with("--gpu-architecture");
  };
  if (std::ranges::none_of(options, names_target)) options.push_back(cuda::architecture_option(target));
  options.emplace_back("-default-device");
  return options;
}

Compiled compile_for_user(const Target& /*target*/, TranslationUnit unit) {
  const char* home = std::getenv("CUDA_HOME");
  const std::string root = home != nullptr && *home != '\0' ? home : "/usr/local/cuda";
  unit.options.insert(unit.options.end(), {"-I" + root + "/include", "-I" + root + "/include/cccl"});
  return cuda::run_nvrtc(std::move(unit));
}

}  // namespace strop::gpu::vendor
