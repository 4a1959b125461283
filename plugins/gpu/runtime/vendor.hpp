// The seam between what is portable and a vendor's driver and compiler. Each vendor's plug-in defines all of this.
#pragma once

#include "common/user_kernel.hpp"
#include "gpu/runtime/rtc.hpp"

namespace strop::gpu {

/// What kernels can count on in an architecture.
struct Capabilities {
  int lanes;                  ///< That share a `Fragment` of sums: a warp, or a wave.
  int registers;              ///< Of a multiprocessor.
  int reserved_shared_bytes;  ///< By the driver, for each block.
  bool asynchronous_copies;   ///< It has `isa::copy_async`.
  bool dependent_launch;      ///< A kernel can start while the previous one of its stream ends.
  double mma_rate;            ///< What `isa::mma` reaches, over the target's sustained rate. 0 where there is none.
  bool unused_tensor_cores;   ///< No family has the instructions that they need for their full speed.
  std::int64_t most_threads = std::numeric_limits<std::int64_t>::max();  ///< Of a grid.
};

struct Grid {
  std::int64_t blocks = 1;
  int threads = 256;
  int shared_bytes = 0;
  int cluster = 1;
};

struct KernelLimits {
  int threads;
  int static_shared_bytes;
};

namespace vendor {

/// Of the devices, of the compile cache's folder, and the start of the portable families' names.
const char* platform();
Capabilities capabilities(const Target& target);

/// Empty where there is no compiler.
std::string compiler_version();
std::vector<std::string> compiler_options(const Target& target);
/// `source` may include the embedded files.
Compiled compile(const Target& target, const std::string& source, std::vector<std::string> options);
/// A user's own options, and those that they lack. None depends on this machine.
std::vector<std::string> options_for_user(const Target& target, std::vector<std::string> options);
/// With the toolkit's headers.
Compiled compile_for_user(const Target& target, TranslationUnit unit);

/// On the current device.
void* load_module(std::string_view binary);
void unload_module(int ordinal, void* module) noexcept;
void* find_kernel(void* module, const char* name);
std::span<std::byte> find_variable(void* module, const std::string& name);
KernelLimits limits_of(void* kernel);
void allow_shared_memory(void* kernel, std::int64_t bytes);
/// The kernel takes one struct.
void launch(void* kernel, const Grid& grid, bool dependent, const void* params, Stream stream);
void launch(void* kernel, const UserLaunch& shape, void** arguments, Stream stream);
bool is_capturing(Stream stream) noexcept;

}  // namespace vendor
}  // namespace strop::gpu
