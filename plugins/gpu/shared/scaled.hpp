// The host side of scaled.cuh, and of a grouped GEMM's groups.
#pragma once

#include "gpu/runtime/family.hpp"
#include "gpu/shared/scaled_spec.hpp"

namespace strop::gpu {

inline constexpr const char* scaled_operations = "scaled_gemm,grouped_gemm";

/// Null if it is absent.
inline void* address_of(const std::optional<Operand>& operand, const Arguments& arguments) {
  return operand ? operand->address(arguments) : nullptr;
}

Groups groups_of(const plugin::ScaledGemm& gemm, const Arguments& arguments);

/// Whether copies of 16 bytes can walk along the dimension that has this many after it.
bool has_vectors(const Tensor& values, std::size_t after = 0);

ScaledForm form_of(const plugin::ScaledGemm& gemm);

/// How many tiles of rows have work, on average: each group that has a row ends in the middle of one.
double expected_row_tiles(const plugin::ScaledGemm& gemm, int tile_rows);
/// The most that there can be, with those of the rows after the last group.
std::int64_t most_row_tiles(const plugin::ScaledGemm& gemm, int tile_rows);

/// Roughly what crosses the memory bus.
double tensor_bytes(const plugin::ScaledGemm& gemm);

/// Launches a kernel that takes ScaledParams, with a block for each tile.
class ScaledKernel final : public plugin::Kernel {
 public:
  struct Shape {
    const char* name;
    int tile_m, tile_n;
    int threads, shared_bytes;
  };

  ScaledKernel(const Target& target, plugin::ScaledGemm gemm, const Shape& shape, std::shared_ptr<const Module> module);

  void run(const Arguments& arguments) const override;

 private:
  plugin::ScaledGemm gemm_;
  ScaledParams params_;
  Launcher launch_;
};

}  // namespace strop::gpu
