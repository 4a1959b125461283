// All that follows from a config of the Hopper family: the kernel's spec, its schedule and its shared memory.
#pragma once

#include "cuda/sm90_gemm/product.hpp"
#include "gpu/runtime/family.hpp"

namespace strop::cuda::sm90 {

struct Choices {
  int tile_m, tile_n, tile_k;
  int consumers;
  bool pingpong;
  int blocks = 1;  ///< On each multiprocessor.
  int cluster_m = 1, cluster_n = 1;
  int split = 1;
  bool resident = false;
  int slices = 0;     ///< Of a weight gradient's depth. Other problems have no such parameter.
  bool swap = false;  ///< It is a parameter only where it is set.

  static Choices from(const Config& config, const Product& product);
  Config config() const;

  int cluster() const { return cluster_m * cluster_n * split; }
};

struct LaunchPlan {
  LaunchPlan(const Target& target, const Product& product, const Choices& choices);

  Choices choices;
  bool reduces;  ///< The output is partial sums in the workspace.
  Output output;
  std::size_t workspace_bytes;
  Sm90Spec spec;
  TileSchedule schedule{};
  Sm90Depth depth{};
  RingLayout layout{};
  int staging = 0;
  int listing = 0;
  int tiles_m;  ///< Of clusters.
  int tiles_n;
  int shared_bytes = 0;
  int capacity = 0;  ///< The clusters that can run at once.
  bool legal = false;

  /// The most tiles that one block computes.
  int rounds() const { return ceil_div(schedule.work_count, schedule.clusters); }

 private:
  void plan_depth(const Product& product);
  void plan_schedule(const Target& target, const Product& product);
  void plan_layout(const Target& target, const Product& product);
};

/// Whether steps of 256 bytes are on offer. Small tiles have too little work in one of 128.
bool takes_deep_steps(const Product& product);

std::vector<Config> space(const Target& target, const plugin::Problem& problem, bool only_common);

inline bool swaps(const Config& config) { return config.find("swap") != nullptr; }

/// Whether untuned calls may choose it. A dozen shapes are, so that a dozen binaries serve all sizes.
bool is_common(const Product& product, const Sm90Spec& spec);

double estimate_us(const Target& target, const Product& product, const LaunchPlan& plan);

}  // namespace strop::cuda::sm90
