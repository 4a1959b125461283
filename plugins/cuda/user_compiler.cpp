#include "cuda/user_compiler.hpp"

#include <fmt/format.h>

#include "cuda/nvrtc.hpp"
#include "cuda/targets.hpp"

namespace strop::cuda {
namespace {

std::vector<std::string> options_for(const Target& target, const UserProgram& program) {
  std::vector<std::string> options = program.options;
  // NVRTC always optimises, and refuses to be told so.
  std::erase_if(options, [](const std::string& option) { return option == "-O2" || option == "-O3"; });
  const auto names_target = [](const std::string& option) {
    return option.starts_with("-arch") || option.starts_with("--gpu-architecture");
  };
  if (std::ranges::none_of(options, names_target)) options.push_back(architecture_option(target));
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
  const std::string key = gpu::digest(
      fmt::format("{}\n{}\n{}\n{}", fmt::join(kernels, "\n"), fmt::join(options, "\n"), program.headers, source));
  const std::string compiler = host_.never_compile() ? "" : gpu::vendor::compiler_version();
  if (std::optional<std::string> cached = disk_.find(compiler, key)) return *std::move(cached);
  if (host_.never_compile()) throw Error(ErrorCode::unsupported, "has no binary in the cache, and compiling is off");

  add_toolkit_headers(options);
  nvrtc::Program unit(source, program.path);
  if (const char* failure = unit.compile(std::move(options), kernels)) throw compile_error(unit.log(), failure);
  for (std::string& kernel : kernels) kernel = unit.lowered(kernel);
  plugin::Binary binary = UserBinary{kernels, unit.cubin()}.bytes();
  disk_.store(compiler, key, binary);
  return binary;
}

}  // namespace strop::cuda
