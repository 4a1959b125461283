// The driver's half of gpu/runtime/vendor.hpp.
#include "gpu/runtime/vendor.hpp"

#include <fmt/format.h>

#include <array>
#include <bit>

#include "cuda/bundle.hpp"
#include "cuda/nvrtc.hpp"
#include "cuda/targets.hpp"
#include "cuda/visit.hpp"

namespace strop::gpu::vendor {

using cuda::check;
using cuda::driver;

const char* platform() { return "cuda"; }

Capabilities capabilities(const Target& target) { return cuda::capabilities_of(target.architecture); }

void* load_module(std::string_view binary) {
  CUmodule module = nullptr;
  const CUresult result = driver().cuModuleLoadData(&module, std::string(binary).data());
  if (result != CUDA_SUCCESS && !compiler_version().empty())
    cuda::require_driver_for(cuda::nvrtc_version().first,
                             fmt::format("NVRTC {}.{}", cuda::nvrtc_version().first, cuda::nvrtc_version().second));
  check(result, "load a kernel");
  return module;
}

void unload_module(int ordinal, void* module) noexcept try {
  const cuda::Visit visit = cuda::Visit::begin(ordinal);
  driver().cuModuleUnload(static_cast<CUmodule>(module));
  visit.end();
} catch (const Error&) {
  return;  // The device is lost, and the module with it.
}

void* find_kernel(void* module, const char* name) {
  CUfunction function = nullptr;
  check(driver().cuModuleGetFunction(&function, static_cast<CUmodule>(module), name), "find a kernel in its binary");
  return function;
}

std::span<std::byte> find_variable(void* module, const std::string& name) {
  CUdeviceptr address = 0;
  std::size_t bytes = 0;
  check(driver().cuModuleGetGlobal(&address, &bytes, static_cast<CUmodule>(module), name.c_str()),
        ("find the __constant__ variable " + name).c_str());
  return {std::bit_cast<std::byte*>(address), bytes};
}

KernelLimits limits_of(void* kernel) {
  const auto attribute = [kernel](CUfunction_attribute which) {
    int value = 0;
    check(driver().cuFuncGetAttribute(&value, which, static_cast<CUfunction>(kernel)), "inspect a kernel");
    return value;
  };
  return {attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK), attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)};
}

void allow_shared_memory(void* kernel, std::int64_t bytes) {
  check(driver().cuFuncSetAttribute(static_cast<CUfunction>(kernel), CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                    static_cast<int>(bytes)),
        "raise a kernel's shared memory");
}

void launch(void* kernel, const Grid& grid, bool dependent, const void* params, Stream stream) {
  std::array<CUlaunchAttribute, 2> attributes{};
  unsigned count = 0;
  if (dependent) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }
  if (grid.cluster > 1) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[count++].value.clusterDim = {static_cast<unsigned>(grid.cluster), 1, 1};
  }
  const CUlaunchConfig config{.gridDimX = static_cast<unsigned>(grid.blocks),
                              .gridDimY = 1,
                              .gridDimZ = 1,
                              .blockDimX = static_cast<unsigned>(grid.threads),
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = static_cast<unsigned>(grid.shared_bytes),
                              .hStream = static_cast<CUstream>(stream),
                              .attrs = attributes.data(),
                              .numAttrs = count};
  void* argument = const_cast<void*>(params);
  if (cuda::add_to_bundle(config, static_cast<CUfunction>(kernel), &argument)) return;
  check(driver().cuLaunchKernelEx(&config, static_cast<CUfunction>(kernel), &argument, nullptr), "launch a kernel");
}

void launch(void* kernel, const UserLaunch& shape, void** arguments, Stream stream) {
  const auto size = [](std::int64_t value) { return static_cast<unsigned>(value); };
  const CUlaunchConfig config{size(shape.grid[0]),
                              size(shape.grid[1]),
                              size(shape.grid[2]),
                              size(shape.block[0]),
                              size(shape.block[1]),
                              size(shape.block[2]),
                              size(shape.shared_bytes),
                              static_cast<CUstream>(stream),
                              nullptr,
                              0};
  check(driver().cuLaunchKernelEx(&config, static_cast<CUfunction>(kernel), arguments, nullptr),
        "launch a user's kernel");
}

bool is_capturing(Stream stream) noexcept { return cuda::is_capturing(stream); }

}  // namespace strop::gpu::vendor
