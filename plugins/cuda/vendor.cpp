// NVIDIA's side of gpu/runtime/vendor.hpp.
#include "gpu/runtime/vendor.hpp"

#include <array>

#include "cuda/bundle.hpp"
#include "cuda/nvrtc.hpp"
#include "cuda/targets.hpp"
#include "cuda/visit.hpp"

namespace strop::gpu::vendor {

using cuda::check;
using cuda::driver;

const char* platform() { return "cuda"; }

Capabilities capabilities(const Target& target) { return cuda::capabilities_of(target.architecture); }

std::string compiler_version() try { return "nvrtc-" + cuda::nvrtc::version(); } catch (const Error&) {
  return {};
}

std::vector<std::string> compiler_options(const Target& target) {
  return {cuda::architecture_option(target), "-std=c++20", "-default-device", "--ptxas-options=--warn-on-spills"};
}

Compiled compile(const std::string& source, std::vector<std::string> options) {
  cuda::nvrtc::Program program(source, "kernel.cu", included_files(source));
  const char* failure = program.compile(std::move(options));
  std::string log = program.log();
  if (failure != nullptr) throw Error(ErrorCode::compile_failed, std::string("nvrtc: ") + failure + ": " + log);
  // This is how ptxas says that it has serialised the wgmma pipeline.
  if (log.find("Potential Performance Loss") != std::string::npos) throw Error(ErrorCode::compile_failed, log);
  return {program.cubin(), std::move(log)};
}

void* load_module(std::string_view binary) {
  CUmodule module = nullptr;
  const CUresult result = driver().cuModuleLoadData(&module, std::string(binary).data());
  if (result != CUDA_SUCCESS && !compiler_version().empty())
    cuda::require_driver_for(cuda::nvrtc::major_version(), "NVRTC " + cuda::nvrtc::version());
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

bool is_capturing(Stream stream) noexcept { return cuda::is_capturing(stream); }

}  // namespace strop::gpu::vendor
