#pragma once

#include <cstdint>
#include <string>

namespace strop {

/// What kernels are chosen and compiled for: a device, or a typical device of an architecture.
struct Target {
  std::string platform{};      ///< "cpu", "cuda" or "hip"
  std::string architecture{};  ///< "sm_90", "gfx942", "avx2"
  std::string model{};         ///< "NVIDIA H200"
  int ordinal = -1;            ///< Among the platform's devices; -1 for an architecture alone.
  int units = 1;               ///< Multiprocessors, or threads.
  std::int64_t memory_bytes = 0;
  std::int64_t cache_bytes = 0;   ///< Timing rotates through more data than this. 0 times with a warm cache.
  std::int64_t shared_bytes = 0;  ///< The most shared memory that one block can have.
  double clock_hz = 0;
  double flops_16bit = 0;  ///< The rates are what a very good kernel sustains, per second.
  double flops_tf32 = 0;
  double flops_f32 = 0;
  double bandwidth = 0;  ///< Of a large copy: bytes read plus bytes written.
  /// Its kernels have never run on such a device, so each binary is checked against the CPU before its first use.
  bool untried = false;
};

}  // namespace strop
