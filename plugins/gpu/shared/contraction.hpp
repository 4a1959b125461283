// The host side of contraction.cuh, for the families that gather their operands with ordinary loads.
#pragma once

#include "common/contraction.hpp"
#include "gpu/runtime/family.hpp"
#include "gpu/shared/contraction_spec.hpp"

namespace strop::gpu {

struct Tiling {
  int m, n, k;
  int splits;

  static Tiling from(const Config& config) {
    return {integer(config, "tile_m"), integer(config, "tile_n"), integer(config, "tile_k"), integer(config, "split")};
  }

  std::int64_t blocks(const Contraction& problem) const {
    return problem.batches() * ceil_div(problem.m(), m) * ceil_div(problem.n(), n) * splits;
  }
  std::int64_t steps(const Contraction& problem) const { return ceil_div(ceil_div(problem.k(), k), splits); }
  std::size_t workspace_bytes(const Contraction& problem) const;
};

/// The ways to split the depth that are worth having: 1, and more while the tiles alone leave the device idle.
std::vector<int> useful_splits(const Target& target, const Contraction& problem, int tile_m, int tile_n, int tile_k);

/// The time that a split adds.
double split_us(const Target& target, const Contraction& problem, const Tiling& tiling);

/// Along the depth or the lines, whichever lies closer in memory, with loads of up to `most` elements.
Walk walk_of_a(const Contraction& problem, int most);
Walk walk_of_b(const Contraction& problem, int most);

/// The most neighbouring columns, up to `most`, that one access to the output and to the addend can take. If
/// they are gated, that is at least a pair.
int output_width(const Contraction& problem, int most);

ContractionSpec contraction_spec(const Contraction& problem, const Tiling& tiling);

/// Of a problem with one phase, since all phases share a binary.
Words contraction_sizes(const plugin::Problem& problem, const Config& config);

/// Launches a kernel that takes ContractionParams for each phase and, if the depth is split, `sum_splits` after it.
class ContractionKernel final : public plugin::Kernel {
 public:
  struct Shape {
    const char* name;
    int threads;
    int shared_bytes;
    int out_vector;
  };

  ContractionKernel(const Target& target, const plugin::Problem& problem, const Tiling& tiling, const Shape& shape,
                    const std::shared_ptr<const Module>& module);

  std::size_t workspace_bytes() const override { return workspace_bytes_; }
  void run(const Arguments& arguments) const override;

 private:
  struct Launch {
    ContractionParams params;
    Launcher multiply;
  };

  Contraction problem_;
  std::size_t workspace_bytes_;
  std::vector<Launch> phases_;
  std::optional<Launcher> sum_splits_;
};

}  // namespace strop::gpu
