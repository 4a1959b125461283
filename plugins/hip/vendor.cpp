// The runtime's half of gpu/runtime/vendor.hpp.
#include "gpu/runtime/vendor.hpp"

#include "hip/api.hpp"
#include "hip/targets.hpp"

namespace strop::gpu::vendor {
namespace {

/// The runtime may keep pointers into the image for as long as the module lives.
struct LoadedModule {
  std::string image;
  hip::Handle handle = nullptr;
};

}  // namespace

using hip::api;
using hip::check;

const char* platform() { return "hip"; }

Capabilities capabilities(const Target& target) {
  return {.lanes = hip::lanes_of(hip::architecture_of(target).generation),
          .registers = 131072,
          .reserved_shared_bytes = 0,
          .asynchronous_copies = false,
          .dependent_launch = false,
          .mma_rate = 0,
          .unused_tensor_cores = false,
          .most_threads = std::numeric_limits<std::uint32_t>::max()};
}

void* load_module(std::string_view binary) {
  auto module = std::make_unique<LoadedModule>(LoadedModule{std::string(binary)});
  check(api().hipModuleLoadData(&module->handle, module->image.data()), "load a kernel");
  return module.release();
}

void unload_module(int ordinal, void* module) noexcept try {
  const std::unique_ptr<LoadedModule> loaded(static_cast<LoadedModule*>(module));
  const hip::Visit visit = hip::Visit::begin(ordinal);
  hip::succeeds(api().hipModuleUnload(loaded->handle));
  visit.end();
} catch (const Error&) {
  return;  // The device is lost, and the module with it.
}

void* find_kernel(void* module, const char* name) {
  hip::Handle function = nullptr;
  check(api().hipModuleGetFunction(&function, static_cast<LoadedModule*>(module)->handle, name),
        "find a kernel in its binary");
  return function;
}

std::span<std::byte> find_variable(void* module, const std::string& name) {
  void* address = nullptr;
  std::size_t bytes = 0;
  check(api().hipModuleGetGlobal(&address, &bytes, static_cast<LoadedModule*>(module)->handle, name.c_str()),
        "find the __constant__ variable " + name);
  return {static_cast<std::byte*>(address), bytes};
}

KernelLimits limits_of(void* kernel) {
  KernelLimits limits{};
  check(api().hipFuncGetAttribute(&limits.threads, hip::HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel),
        "inspect a kernel");
  check(api().hipFuncGetAttribute(&limits.static_shared_bytes, hip::HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel),
        "inspect a kernel");
  return limits;
}

// A kernel may have all of it without asking.
void allow_shared_memory(void* /*kernel*/, std::int64_t /*bytes*/) {}

void launch(void* kernel, const Grid& grid, bool /*dependent*/, const void* params, Stream stream) {
  void* argument = const_cast<void*>(params);
  check(api().hipModuleLaunchKernel(kernel, grid.blocks, 1, 1, grid.threads, 1, 1, grid.shared_bytes, stream, &argument,
                                    nullptr),
        "launch a kernel");
}

void launch(void* kernel, const UserLaunch& shape, void** arguments, Stream stream) {
  check(api().hipModuleLaunchKernel(kernel, shape.grid[0], shape.grid[1], shape.grid[2], shape.block[0], shape.block[1],
                                    shape.block[2], shape.shared_bytes, stream, arguments, nullptr),
        "launch a user's kernel");
}

bool is_capturing(Stream stream) noexcept {
  int capture = hip::hipStreamCaptureStatusNone;
  const hip::Status status = api().hipStreamIsCapturing(stream, &capture);
  return hip::succeeds(status) ? capture != hip::hipStreamCaptureStatusNone
                               : status == hip::hipErrorStreamCaptureImplicit;
}

}  // namespace strop::gpu::vendor
