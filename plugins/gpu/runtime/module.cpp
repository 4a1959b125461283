#include "gpu/runtime/module.hpp"

#include <algorithm>
#include <array>

#include "common/arithmetic.hpp"
#include "cuda/nvrtc.hpp"
#include "cuda/targets.hpp"
#include "cuda/visit.hpp"
#include "gpu/runtime/compiler.hpp"
#include "gpu/runtime/sources.hpp"

namespace strop::cuda {
namespace {

bool has_dependent_launch(const Target& target) { return generation(target) >= 90; }

}  // namespace

thread_local bool Module::recording = false;

Module::Module(int ordinal, std::string_view binary) : ordinal_(ordinal) {
  const CUresult result = driver().cuModuleLoadData(&handle_, std::string(binary).data());
  if (result != CUDA_SUCCESS && !Compiler::version().empty())
    require_driver_for(nvrtc::major_version(), "NVRTC " + nvrtc::version());
  check(result, "load a kernel");
}

Module::~Module() {
  try {
    const Visit visit = Visit::begin(ordinal_);
    driver().cuModuleUnload(handle_);
    visit.end();
  } catch (const Error&) {
    return;  // The device is lost, and the module with it.
  }
}

CUfunction Module::function(const char* name) const {
  CUfunction function = nullptr;
  check(driver().cuModuleGetFunction(&function, handle_, name), "find a kernel in its binary");
  return function;
}

void Module::note_launch(void* stream) const {
  if (!captured() && !recording && is_capturing(stream)) captured_.store(true, std::memory_order_relaxed);
}

std::shared_ptr<const Module> ModuleCache::load(int ordinal, std::string_view binary) {
  constexpr std::ptrdiff_t most_idle = 512;
  const std::pair key(ordinal, digest(binary));
  const std::scoped_lock lock(mutex_);
  if (const auto found = modules_.find(key); found != modules_.end()) return found->second;
  const auto idle = [](const auto& entry) { return entry.second.use_count() == 1 && !entry.second->captured(); };
  if (std::ranges::count_if(modules_, idle) >= most_idle) std::erase_if(modules_, idle);
  return modules_.emplace(key, std::make_shared<Module>(ordinal, binary)).first->second;
}

Grid evenly_spread(const Target& target, Grid grid) {
  const std::int64_t share = ceil_div(grid.blocks, target.units);
  // With many blocks each, the crowding evens out. With much of the last round empty, filling shares is the crowding.
  const bool helps = share == 1 || (share <= 6 && 4 * grid.blocks >= 3 * share * target.units);
  if (!has_dependent_launch(target) || grid.cluster > 1 || !helps) return grid;
  grid.shared_bytes = std::max(grid.shared_bytes, shared_bytes_each(target, static_cast<int>(share) + 1) + 256);
  return grid;
}

Launcher::Launcher(std::shared_ptr<const Module> module, const Target& target, const char* name, Grid grid)
    : module_(std::move(module)),
      function_(module_->function(name)),
      grid_(grid),
      dependent_(has_dependent_launch(target)) {
  // The limit belongs to the function, which other launchers share, so it is never lowered.
  check(driver().cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                    static_cast<int>(target.shared_bytes)),
        "raise a kernel's shared memory");
}

void Launcher::launch(const void* params, void* stream) const {
  std::array<CUlaunchAttribute, 2> attributes{};
  unsigned count = 0;
  if (dependent_) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }
  if (grid_.cluster > 1) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[count++].value.clusterDim = {static_cast<unsigned>(grid_.cluster), 1, 1};
  }
  const CUlaunchConfig config{.gridDimX = static_cast<unsigned>(grid_.blocks),
                              .gridDimY = 1,
                              .gridDimZ = 1,
                              .blockDimX = static_cast<unsigned>(grid_.threads),
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = static_cast<unsigned>(grid_.shared_bytes),
                              .hStream = static_cast<CUstream>(stream),
                              .attrs = attributes.data(),
                              .numAttrs = count};
  void* argument = const_cast<void*>(params);
  module_->note_launch(stream);
  check(driver().cuLaunchKernelEx(&config, function_, &argument, nullptr), "launch a kernel");
}

std::int64_t blocks_for(std::int64_t count, std::int64_t each) {
  return std::clamp<std::int64_t>(ceil_div(count, each), 1, std::int64_t{1} << 30U);
}

}  // namespace strop::cuda
