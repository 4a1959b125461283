#include "cuda/user_compiler.hpp"

#include <fmt/format.h>
#include <nvrtc.h>

#include "common/cuda_library.hpp"
#include "gpu/runtime/compiler.hpp"
#include "gpu/runtime/sources.hpp"

namespace strop::cuda {
namespace {

/// One of NVRTC's programs.
class Program {
 public:
  /// NVRTC looks for a header first in the folder of `path`.
  Program(const std::string& source, const std::string& path) {
    require(api_.nvrtcCreateProgram(&handle_, source.c_str(), path.c_str(), 0, nullptr, nullptr));
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() { api_.nvrtcDestroyProgram(&handle_); }

  /// Naming a kernel also instantiates it, if it is a template.
  UserBinary compile(const std::vector<std::string>& kernels, std::vector<std::string> options) {
    std::pair<int, int> version;
    require(api_.nvrtcVersion(&version.first, &version.second));
    if (version >= std::pair(12, 9)) options.emplace_back("--no-cache");
    for (const std::string& kernel : kernels) require(api_.nvrtcAddNameExpression(handle_, kernel.c_str()));
    std::vector<const char*> flags(options.size());
    std::ranges::transform(options, flags.begin(), &std::string::c_str);
    require(api_.nvrtcCompileProgram(handle_, static_cast<int>(flags.size()), flags.data()));

    UserBinary binary;
    for (const std::string& kernel : kernels) {
      const char* lowered = nullptr;
      require(api_.nvrtcGetLoweredName(handle_, kernel.c_str(), &lowered));
      binary.entries.emplace_back(lowered);
    }
    std::size_t size = 0;
    require(api_.nvrtcGetCUBINSize(handle_, &size));
    binary.cubin.resize(size);
    require(api_.nvrtcGetCUBIN(handle_, binary.cubin.data()));
    return binary;
  }

 private:
  struct Api {
    SharedLibrary library{"STROP_NVRTC", toolkit_library(cuda_sonames("libnvrtc"))};

    STROP_IMPORT(nvrtcAddNameExpression);
    STROP_IMPORT(nvrtcCompileProgram);
    STROP_IMPORT(nvrtcCreateProgram);
    STROP_IMPORT(nvrtcDestroyProgram);
    STROP_IMPORT(nvrtcGetCUBIN);
    STROP_IMPORT(nvrtcGetCUBINSize);
    STROP_IMPORT(nvrtcGetErrorString);
    STROP_IMPORT(nvrtcGetLoweredName);
    STROP_IMPORT(nvrtcGetProgramLog);
    STROP_IMPORT(nvrtcGetProgramLogSize);
    STROP_IMPORT(nvrtcVersion);
  };

  static const Api& opened() {
    static const Api api;
    return api;
  }

  void require(nvrtcResult result) const {
    if (result == NVRTC_SUCCESS) return;
    std::size_t size = 0;
    if (handle_ != nullptr) api_.nvrtcGetProgramLogSize(handle_, &size);
    std::string log(size, '\0');
    if (size != 0) api_.nvrtcGetProgramLog(handle_, log.data());
    throw compile_error(std::string_view(log).substr(0, log.find('\0')), api_.nvrtcGetErrorString(result));
  }

  const Api& api_ = opened();
  nvrtcProgram handle_ = nullptr;
};

std::vector<std::string> options_for(const Target& target, const UserProgram& program) {
  std::vector<std::string> options = program.options;
  // NVRTC always optimises, and refuses to be told so.
  std::erase_if(options, [](const std::string& option) { return option == "-O2" || option == "-O3"; });
  const auto names_target = [](const std::string& option) {
    return option.starts_with("-arch") || option.starts_with("--gpu-architecture");
  };
  if (std::ranges::none_of(options, names_target)) {
    options.push_back("-arch=" + target.architecture + (target.architecture == "sm_90" ? "a" : ""));
  }
  options.emplace_back("-default-device");
  return options;
}

/// For cuda_fp16.h and its like.
void add_toolkit_headers(std::vector<std::string>& options) {
  const char* home = std::getenv("CUDA_HOME");
  const std::string root = home != nullptr && *home != '\0' ? home : "/usr/local/cuda";
  options.insert(options.end(), {"-I" + root + "/include", "-I" + root + "/include/cccl"});
}

}  // namespace

// Each name ends in a line end, and an empty line ends the list.
plugin::Binary UserBinary::bytes() const { return fmt::format("{}\n\n", fmt::join(entries, "\n")) + cubin; }

UserBinary UserBinary::parse(std::string_view bytes) {
  UserBinary binary;
  for (std::size_t end = bytes.find('\n'); end != 0; end = bytes.find('\n')) {
    if (end == std::string_view::npos) throw Error(ErrorCode::internal, "a user's binary lacks its kernels' names");
    binary.entries.emplace_back(bytes.substr(0, end));
    bytes.remove_prefix(end + 1);
  }
  binary.cubin = bytes.substr(1);
  return binary;
}

plugin::Binary UserCompiler::compile(const Target& target, const UserProgram& program, const Config& config) const {
  std::vector<std::string> kernels(program.launches.size());
  std::ranges::transform(program.launches, kernels.begin(), &UserLaunch::kernel);
  std::vector<std::string> options = options_for(target, program);
  const std::string source = program.translation_unit(config);
  const std::string key = digest(
      fmt::format("{}\n{}\n{}\n{}", fmt::join(kernels, "\n"), fmt::join(options, "\n"), program.headers, source));
  const std::string compiler = host_.never_compile() ? "" : Compiler::version();
  if (std::optional<std::string> cached = disk_.find(compiler, key)) return *std::move(cached);
  if (host_.never_compile()) throw Error(ErrorCode::unsupported, "has no binary in the cache, and compiling is off");

  add_toolkit_headers(options);
  plugin::Binary binary = Program(source, program.path).compile(kernels, std::move(options)).bytes();
  disk_.store(compiler, key, binary);
  return binary;
}

}  // namespace strop::cuda
