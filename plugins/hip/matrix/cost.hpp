// The time that a compute unit needs for a step of a matrix kernel, from AMD's published rates. None is measured.
#pragma once

#include "gpu/runtime/cost.hpp"
#include "hip/matrix/staging_spec.hpp"
#include "hip/targets.hpp"

namespace strop::hip {

/// What one block does between two barriers.
struct MatrixStep {
  static constexpr double memory_latency_cycles = 900;

  DType type;
  double flops;
  double factors;  ///< That its waves read from shared memory.
  std::array<gpu::StagingPlan, 2> staged;

  double cycles(const Target& target) const {
    const Generation generation = architecture_of(target).generation;
    const bool widens = generation == Generation::cdna2 && type == f16;
    const double rate = target.flops_16bit / (widens ? 4 : 1) / target.units / target.clock_hz;
    const double shared_rate = generation <= Generation::cdna3 ? 128 : 256;
    double shared_bytes = factors * lanes_of(generation) * (generation == Generation::rdna3 ? 32 : 16);
    double loading = 0;
    for (const gpu::StagingPlan& plan : staged) {
      shared_bytes += plan.bytes() * (plan.walk.along_depth ? 1 : 16.0 / plan.run() / 2);
      loading += plan.bytes() / 64.0 * std::sqrt(8.0 / plan.walk.vector);
    }
    return gpu::smooth_max(flops / rate, shared_bytes / shared_rate, loading);
  }
};

/// The blocks that fit a compute unit together. Each of its four SIMDs has 512 registers for each of 64 lanes, or
/// 1,536 for 32.
inline double resident_blocks(const Target& target, int threads, int registers, int shared_bytes) {
  const bool wide = lanes_of(architecture_of(target).generation) == 64;
  const std::int64_t by_registers = 4 * (wide ? 512 * 64 : 1536 * 32) / (threads * registers);
  return gpu::real(
      std::max<std::int64_t>(std::min(by_registers, target.shared_bytes * (wide ? 1 : 2) / shared_bytes), 1));
}

}  // namespace strop::hip
