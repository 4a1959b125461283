#pragma once

#include "cpu/simd/simd.hpp"
#include "cpu/threads.hpp"

namespace strop::cpu {

/// What the plug-in's families compute with.
class Machine {
 public:
  Machine();

  /// The instruction set that STROP_CPU_ISA names, else the best. Throws if the machine has none of that name.
  const Simd& simd() const;
  Threads& threads() const { return threads_; }

  /// Whether it has matrix units for this type, which only a vendor's library uses.
  bool has_tiles(DType dtype) const;

  /// In bytes, for one core.
  std::int64_t l1_bytes;
  std::int64_t l2_bytes;

 private:
  std::vector<Simd> sets_ = supported_simd();
  std::string wanted_;
  mutable Threads threads_;
};

/// A thread keeps one buffer for each use, as large as the largest block that it has computed.
enum class Scratch { a, b, unpaired, sums, scale, bias, channels, steps, addend };

/// This thread's buffer, on a cache line, with room for `count` values. What it held may be lost.
float* scratch(Scratch use, std::int64_t count);

}  // namespace strop::cpu
