#include "gpu/runtime/compiler.hpp"

#include <fmt/format.h>

#include <chrono>

#include "cuda/nvrtc.hpp"

namespace strop::cuda {
namespace {

constexpr std::size_t most_recent_binaries = 256;

std::vector<std::string> options_for(const Target& target) {
  // The suffix unlocks wgmma, at the price of a binary that no later architecture runs.
  return {"-arch=" + target.architecture + (target.architecture == "sm_90" ? "a" : ""), "-std=c++20", "-default-device",
          "--ptxas-options=--warn-on-spills"};
}

}  // namespace

std::string Compiler::version() {
  try {
    return "nvrtc-" + nvrtc::version();
  } catch (const Error&) {
    return {};
  }
}

plugin::Binary Compiler::compile(const Target& target, const std::string& source) {
  std::vector<std::string> options = options_for(target);
  const std::string key = source_digest(fmt::format("// {}\n{}", fmt::join(options, " "), source));
  std::unique_lock lock(mutex_);
  if (recent_.size() >= most_recent_binaries) recent_.clear();
  const auto [entry, inserted] = recent_.try_emplace(key);
  if (inserted) {
    entry->second = std::async(std::launch::deferred, &Compiler::produce, this, key, source, std::move(options));
  }
  const std::shared_future<plugin::Binary> binary = entry->second;
  lock.unlock();
  return binary.get();
}

plugin::Binary Compiler::produce(const std::string& key, const std::string& source,
                                 std::vector<std::string> options) const {
  const std::string compiler = host_.never_compile() ? "" : version();
  if (std::optional<std::string> cached = disk_.find(compiler, key)) return *std::move(cached);
  if (host_.never_compile()) throw Error(ErrorCode::unsupported, "is not in the compile cache, and compiling is off");

  const auto start = std::chrono::steady_clock::now();
  auto [cubin, log] = nvrtc::compile(source, std::move(options));
  // This is how ptxas says that it has serialised the wgmma pipeline.
  if (log.find("Potential Performance Loss") != std::string::npos) throw Error(ErrorCode::compile_failed, log);
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  host_.log(STROP_LOG_INFO,
            fmt::format("compiled {} in {:.2f} s{}{}", key, took.count(), log.empty() ? "" : ": ", log));
  host_.log(STROP_LOG_DEBUG, fmt::format("the source of {}:\n{}", key, source));
  disk_.store(compiler, key, cubin);
  return std::move(cubin);
}

}  // namespace strop::cuda
