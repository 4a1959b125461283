// The cost model of the streaming convolutions.
#include "gpu/shared/stream_cost.hpp"

namespace strop::gpu {

double stream_us(const Target& target, const Contraction& problem, const StreamTraits& traits, const StreamPlan& plan) {
  const auto& [spec, p, costs] = std::tie(plan.spec, plan.params, *traits.costs);
  const double blocks = std::ceil(real(plan.grid().blocks) / target.units);
  const double rounds = std::ceil(blocks / plan.resident_blocks);
  const double teams = blocks / rounds * spec.teams;

  // Each tile that a team meets starts early, though with planes of padding that is quick.
  const double mean = real(p.work) / p.streams;
  const double stretches = std::min(mean, 1.0) + std::max(mean - 1, 0.0) / p.planes.value;
  const double early = (spec.stacked - 1) * stretches;
  const double blank = spec.stacked == 1 ? 0 : std::max(0, p.planes.value + spec.stacked - 1 - p.walk.input);
  const double longest = std::ceil(mean) + (spec.stacked - 1) * std::max(1.0, stretches);
  const double steps = (std::ceil(mean * teams) + early * teams) / teams;
  const double multiplied = steps - blank * mean / p.planes.value;

  // One plane of one team. Narrow products wait for shared memory, from which each reads all its pixels.
  const double strips = spec.strips * spec.team_warps / 4.0;
  const double depth = real(spec.parts()) * spec.panels * spec.slots() * spec.row_bytes() / 32;
  const double rate = target.flops_16bit / target.units / target.clock_hz / 3072;
  const double tensor = spec.columns() / 2.0 / (traits.warpgroups ? 1 : rate * vendor::capabilities(target).mma_rate);
  const double reading = 16 + spec.columns() * (traits.warpgroups ? 0.25 : 1.0 / spec.strips);
  const double multiply = costs.multiply * strips * depth * sharp_max(tensor, reading);
  const double rows = real(spec.parts()) * spec.panels * spec.across.stride * spec.halo_height() * spec.halo_width();
  const double copy = rows * (costs.copied_row + costs.copied_byte * spec.row_bytes());
  const double outputs = 2.0 * spec.own_filters();
  const double program = spec.epilogue.program.size + (spec.cell != 0 ? 6 : 0) + 4 * slow_steps(spec.epilogue.program);
  const double stores = outputs / spec.out_vector * (spec.epilogue.has_addend ? 2 : 1);
  const double prologue = spec.affine ? costs.prologue * rows * spec.row_bytes() / 16 / 128 : 0;
  const double finish = prologue + costs.step + costs.part * spec.parts() +
                        strips * (spec.columns() / 2.0 + costs.output * outputs * program + costs.store * stores);

  const double alone = std::max(multiply * multiplied / steps + finish + costs.step_latency,
                                costs.load_latency * spec.parts() / (spec.stages - 0.5));
  const double cycles =
      smooth_max(teams * multiplied * multiply, teams * steps * copy, teams * steps * finish, longest * alone) +
      costs.weight_byte * spec.slice_bytes() * blocks / rounds + costs.load_latency;

  const double staged = rows * spec.row_bytes() * steps * p.streams * real(problem.batches());
  const double halos = std::max(0.0, staged - distinct_bytes(problem.a));
  const double memory_us = costs.memory * 1e6 * (tensor_bytes(problem) + costs.halo_share * halos) / target.bandwidth;
  return costs.launch_us * (p.settled ? 1 : 2.5) + smooth_max(1e6 * rounds * cycles / target.clock_hz, memory_us);
}

}  // namespace strop::gpu
