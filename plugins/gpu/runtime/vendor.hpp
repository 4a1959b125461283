// The seam between what is portable and a vendor's driver and compiler. Each vendor's plug-in defines all of this.
#pragma once

#include <string>
#include <vector>

#include "strop/stream.hpp"
#include "strop/target.hpp"

namespace strop::gpu {

/// What kernels can count on in an architecture.
struct Capabilities {
  int lanes;                  ///< Of a warp.
  int registers;              ///< Of a multiprocessor.
  int reserved_shared_bytes;  ///< By the driver, for each block.
  bool asynchronous_copies;   ///< It has `isa::copy_async`.
  bool dependent_launch;      ///< A kernel can start while the previous one of its stream ends.
  double mma_rate;            ///< What `isa::mma` reaches, over the target's sustained rate. 0 where there is none.
  bool unused_tensor_cores;   ///< No family has the instructions that they need for their full speed.
};

struct Grid {
  std::int64_t blocks = 1;
  int threads = 256;
  int shared_bytes = 0;
  int cluster = 1;
};

struct Compiled {
  std::string binary;
  std::string log;
};

namespace vendor {

/// Of the devices, of the compile cache's folder, and the start of the portable families' names.
const char* platform();
Capabilities capabilities(const Target& target);

/// Empty where there is no compiler.
std::string compiler_version();
std::vector<std::string> compiler_options(const Target& target);
/// `source` may include the embedded files. Throws `compile_failed` with the compiler's log.
Compiled compile(const std::string& source, std::vector<std::string> options);

/// On the current device.
void* load_module(std::string_view binary);
void unload_module(int ordinal, void* module) noexcept;
void* find_kernel(void* module, const char* name);
void allow_shared_memory(void* kernel, std::int64_t bytes);
/// The kernel takes one struct.
void launch(void* kernel, const Grid& grid, bool dependent, const void* params, Stream stream);
bool is_capturing(Stream stream) noexcept;

}  // namespace vendor
}  // namespace strop::gpu
