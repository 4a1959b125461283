// The Hopper family's cost model.
#include <algorithm>
#include <cmath>

#include "cuda/families/sm90/launch_plan.hpp"

namespace strop::cuda::sm90 {

double estimate_us(const Target& target, const Product& product, const LaunchPlan& plan) {
  const Sm90Spec& spec = plan.spec;
  const Choices& choices = plan.choices;
  const double cycle_us = 1e6 / (target.clock_hz * 0.87);
  const double steps = plan.depth.steps_per_split;
  const double blocks = real(plan.schedule.work_count) * choices.cluster();
  const double usable = real(plan.capacity) * choices.cluster() / choices.blocks;
  const double tiles = std::ceil(blocks / usable);  // On the busiest multiprocessor.
  const double together = std::min<double>(choices.blocks, tiles);

  const double tensor =
      spec.tile_m / 64.0 * spec.row_bytes() / 32 * std::max(spec.tile_n / 2.0, (64 + spec.tile_n) / 4.0);
  const double b_rows = choices.resident ? spec.tile_n / real(plan.rounds()) : spec.tile_n;
  const double bytes = (plan.layout.a_rows + b_rows) * spec.row_bytes();
  const double intake = std::max(bytes / 58, (plan.layout.a_rows + b_rows) * 1.2);
  const double latency = 1300 / (std::max(1, plan.layout.stages - 1) * together);
  const double step = std::max({tensor, intake, std::min(latency, 1300 / std::min(steps * tiles, 16.0))}) +
                      0.1 * std::min(tensor, intake);
  const double finish = 300 + real(std::min<std::int64_t>(spec.tile_m, product.m)) * spec.tile_n *
                                  size_of(spec.epilogue.out) / (spec.box_stores ? 40 : 12);
  const bool overlapped = spec.pingpong || together > 1;
  double cycles = overlapped ? tiles * std::max(steps * step, finish) + std::min(steps * step, finish)
                             : tiles * (steps * step + finish);
  if (spec.split) cycles += 900 + finish;

  const double fetched =
      blocks * steps * (real(plan.layout.a_rows) / choices.cluster_n + b_rows / choices.cluster_m) * spec.row_bytes();
  const double unique =
      real(product.batches()) *
      (real(product.m * product.channels + product.n * product.contraction.k()) * product.element_bytes() +
       real(product.m * product.n) * size_of(spec.epilogue.out));
  const double bounds[] = {cycles * cycle_us, fetched / 6.5e6, unique / target.bandwidth * 1e6};
  double sum = 0;
  for (const double bound : bounds) sum += std::pow(bound, 4);
  const double copies =
      product.workspace_bytes() == 0 ? 0 : 1.5 + 2e6 * real(product.workspace_bytes()) / target.bandwidth;
  return 1.5 + (choices.cluster() > 1 ? 0.3 : 0) + std::pow(sum, 0.25) + copies;
}

}  // namespace strop::cuda::sm90
