#include "gpu/runtime/compiler.hpp"

#include <fmt/format.h>

#include <chrono>

#include "gpu/runtime/sources.hpp"
#include "gpu/runtime/vendor.hpp"

namespace strop::gpu {
namespace {

constexpr std::size_t most_recent_binaries = 256;

}  // namespace

plugin::Binary Compiler::compile(const Target& target, const std::string& source) {
  std::vector<std::string> options = vendor::compiler_options(target);
  const std::string key = source_digest(fmt::format("// {}\n{}", fmt::join(options, " "), source));
  std::unique_lock lock(mutex_);
  if (recent_.size() >= most_recent_binaries) recent_.clear();
  const auto [entry, inserted] = recent_.try_emplace(key);
  if (inserted) {
    entry->second =
        std::async(std::launch::deferred, &Compiler::produce, this, target, key, source, std::move(options));
  }
  const std::shared_future<plugin::Binary> binary = entry->second;
  lock.unlock();
  return binary.get();
}

plugin::Binary Compiler::produce(const Target& target, const std::string& key, const std::string& source,
                                 std::vector<std::string> options) const {
  const std::string compiler = host_.never_compile() ? "" : vendor::compiler_version();
  if (std::optional<std::string> cached = disk_.find(compiler, key)) return *std::move(cached);
  if (host_.never_compile()) throw Error(ErrorCode::unsupported, "is not in the compile cache, and compiling is off");

  const auto start = std::chrono::steady_clock::now();
  auto [failure, log, binary, symbols] = vendor::compile(target, source, std::move(options));
  if (failure != nullptr) throw Error(ErrorCode::compile_failed, fmt::format("{}: {}", failure, log));
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  host_.log(STROP_LOG_INFO,
            fmt::format("compiled {} in {:.2f} s{}{}", key, took.count(), log.empty() ? "" : ": ", log));
  host_.log(STROP_LOG_DEBUG, fmt::format("the source of {}:\n{}", key, source));
  disk_.store(compiler, key, binary);
  return std::move(binary);
}

}  // namespace strop::gpu
