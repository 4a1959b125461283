// What a scaled or a grouped GEMM adds to the Hopper family's cost model.
#include "cuda/sm90_gemm/scaled.hpp"

namespace strop::cuda::sm90 {

/// In the cycles of model.cpp.
struct ScaledCosts {
  double block, added_sum, decoded_slice;  ///< A consumer's instructions for each.
  double block_latency;
  /// Factors.
  double fp8, integers, packed, narrow_packed, grouped, deep_steps, split, two_strips, lone_consumer, three_consumers,
      more_blocks, shared_a, shared_b, large_cluster, pingpong;
};

STROP_FITTED(ScaledCosts, sm90_scaled_costs){.block = 256,
                                             .added_sum = 2.11,
                                             .decoded_slice = 44.9,
                                             .block_latency = 15.8,
                                             .fp8 = 1.15,
                                             .integers = 1.06,
                                             .packed = 1.08,
                                             .narrow_packed = 0.76,
                                             .grouped = 1.04,
                                             .deep_steps = 0.959,
                                             .split = 0.954,
                                             .two_strips = 0.945,
                                             .lone_consumer = 1.03,
                                             .three_consumers = 0.945,
                                             .more_blocks = 0.817,
                                             .shared_a = 1.01,
                                             .shared_b = 0.952,
                                             .large_cluster = 1.13,
                                             .pingpong = 0.989};

BlockCycles block_cycles(const Sm90Spec& spec) {
  if (spec.block_k == 0) return {};
  const ScaledCosts& own = sm90_scaled_costs;
  const double blocks = real(spec.tile_k / spec.block_k * 2 * spec.sums_per_thread() / spec.block_columns());
  const double decoding = spec.packed ? own.decoded_slice * spec.block_k / 16 : 0;
  return {blocks * (own.block + own.added_sum * spec.block_columns() / 2 + decoding), blocks * own.block_latency};
}

double scaled_factor(const LaunchPlan& plan) {
  const auto& [spec, choices] = std::tie(plan.spec, plan.choices);
  const ScaledCosts& own = sm90_scaled_costs;
  double factor = 1;
  for (const auto& [applies, each] : {std::pair(is_fp8(spec.input), own.fp8),
                                      {!is_real(spec.input), own.integers},
                                      {spec.packed, own.packed},
                                      {spec.packed && spec.tile_n == 16, own.narrow_packed},
                                      {spec.grouped, own.grouped},
                                      {spec.tile_k > 128, own.deep_steps},
                                      {spec.split, own.split},
                                      {spec.consumer_rows() > 64, own.two_strips},
                                      {spec.consumers == 1, own.lone_consumer},
                                      {spec.consumers == 3, own.three_consumers},
                                      {choices.blocks > 1, own.more_blocks},
                                      {choices.cluster_n > 1, own.shared_a},
                                      {choices.cluster_m > 1, own.shared_b},
                                      {choices.cluster_m * choices.cluster_n > 2, own.large_cluster},
                                      {spec.pingpong, own.pingpong}})
    factor *= applies ? each : 1;
  return factor;
}

bool is_common_for_scaled(const Product& product, const Sm90Spec& spec) {
  using Shapes = std::initializer_list<std::pair<int, int>>;
  const auto among = [&](Shapes shapes) {
    return std::ranges::count(shapes, std::pair(spec.tile_m, spec.tile_n)) != 0;
  };
  if (spec.pingpong) return among({{128, 128}});
  if (spec.consumers != (spec.tile_m == 256 ? 2 : spec.tile_m / 64)) return false;
  if (spec.packed) {
    if (spec.tile_k != (spec.split && product.channels >= 8192 ? 256 : 128)) return false;
    return spec.split ? among({{64, 16}, {128, 16}, {64, 32}, {64, 64}, {128, 128}})
                      : among({{128, 16}, {128, 32}, {64, 64}, {192, 64}, {128, 96}, {128, 128}, {128, 160}});
  }
  if (spec.row_bytes() != (spec.tile_m == 64 && takes_deep_steps(product) ? 256 : 128)) return false;
  if (spec.split) return among({{64, 32}, {128, 128}});
  return among({{64, 32}, {64, 64}, {128, 64}, {128, 96}, {128, 128}, {128, 192}, {256, 128}}) ||
         (spec.grouped ? among({{64, 128}, {128, 256}, {192, 192}}) : among({{64, 16}, {64, 48}}));
}

}  // namespace strop::cuda::sm90
