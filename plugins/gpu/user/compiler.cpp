#include "gpu/user/compiler.hpp"

#include <fmt/format.h>

#include "gpu/runtime/vendor.hpp"

namespace strop::gpu {

// Each name ends in a line end, and an empty line ends the list.
plugin::Binary UserBinary::bytes() const { return fmt::format("{}\n\n", fmt::join(entries, "\n")) + code; }

UserBinary UserBinary::parse(std::string_view bytes) {
  UserBinary binary;
  for (std::size_t end = bytes.find('\n'); end != 0; end = bytes.find('\n')) {
    if (end == std::string_view::npos) throw Error(ErrorCode::internal, "a user's binary lacks its kernels' names");
    binary.entries.emplace_back(bytes.substr(0, end));
    bytes.remove_prefix(end + 1);
  }
  binary.code = bytes.substr(1);
  return binary;
}

plugin::Binary UserCompiler::compile(const Target& target, const UserProgram& program, const Config& config) const {
  std::vector<std::string> kernels(program.launches.size());
  std::ranges::transform(program.launches, kernels.begin(), &UserLaunch::kernel);
  std::vector<std::string> options = vendor::options_for_user(target, program.options);
  const std::string source = program.translation_unit(config);
  const std::string key = digest(
      fmt::format("{}\n{}\n{}\n{}", fmt::join(kernels, "\n"), fmt::join(options, "\n"), program.headers, source));
  const std::string compiler = host_.never_compile() ? "" : vendor::compiler_version();
  if (std::optional<std::string> cached = disk_.find(compiler, key)) return *std::move(cached);
  if (host_.never_compile()) throw Error(ErrorCode::unsupported, "has no binary in the cache, and compiling is off");

  const Compiled compiled = vendor::compile_for_user(target, {source, program.path, {}, std::move(options), kernels});
  if (compiled.failure != nullptr) throw compile_error(compiled.log, compiled.failure);
  plugin::Binary binary = UserBinary{compiled.symbols, compiled.binary}.bytes();
  disk_.store(compiler, key, binary);
  return binary;
}

}  // namespace strop::gpu
