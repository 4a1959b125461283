// The Hopper family's cost model. Its constants are a least-squares fit to the times of every plausible config of the
// convolution and GEMM suites on an H200, and are in cycles unless their names say otherwise.
#include "cuda/sm90_gemm/launch_plan.hpp"
#include "cuda/targets.hpp"

namespace strop::cuda::sm90 {
namespace {

constexpr double sustained_clock_share = 0.81;
constexpr double intake_bytes_per_cycle = 76;  // Of one multiprocessor.
constexpr double loaded_row = 1.7;             // The copy engine's time for a row of a box...
constexpr double ragged_row = 5.6;             // ...what it adds if that overhangs the tensor...
constexpr double stored_row = 2.7;             // ...and its time to store one.
constexpr double summarised_element = 0.05;
constexpr double shortest_step = 240;
constexpr double memory_latency = 1550;
constexpr double l2_bytes_per_us = 15e6;
constexpr double launch_us = 1.3;
constexpr double cluster_launch_us = 0.4;
constexpr double clustered_gradient = 1.1;   // A factor: its producer has the longer loop, and more boxes to share.
constexpr double exposed_prologue_us = 0.5;  // Where the next kernel's blocks find no room beside this one's.

/// The producer's own time for a step. A weight gradient has a box for each panel.
double issue_cycles(const Sm90Spec& spec) {
  if (spec.pass != Sm90Pass::weight) return shortest_step;
  return 120 + 0.5 * (spec.tile_m + spec.tile_n) + 30 * spec.windows;
}

/// From a tile's last multiplication to the end of its output.
double finish_cycles(const Product& product, const LaunchPlan& plan) {
  const Sm90Spec& spec = plan.spec;
  if (spec.split)
    return 960 + 160 * plan.choices.split + 0.45 * real(std::min<std::int64_t>(spec.tile_m, product.m)) * spec.tile_n;
  const double bytes_per_cycle = spec.box_stores() ? 28.5 : spec.stores == Sm90Stores::elements ? 7.1 : 18;
  return 360 + spec.consumer_rows() * spec.tile_n *
                   (size_of(spec.epilogue.out) / bytes_per_cycle + (spec.cell != 0 ? summarised_element : 0));
}

}  // namespace

double estimate_us(const Target& target, const Product& product, const LaunchPlan& plan) {
  const Sm90Spec& spec = plan.spec;
  const Choices& choices = plan.choices;
  const double steps = std::max(1.0, plan.depth.steps_per_split * product.mean_depth);
  const double blocks = real(plan.schedule.work_count) * choices.cluster();
  const double room = std::min(spec.resident_blocks(), shared_bytes_each(target, 1) / plan.shared_bytes);

  // The busiest multiprocessor. Blocks that could share one are not always spread evenly.
  const double even =
      std::ceil(blocks / (spec.split ? real(plan.capacity) * choices.split / choices.blocks : target.units));
  const double together = std::min<double>(spec.split ? room : choices.blocks, even);
  const double rounds = spec.split ? std::ceil(even / together) : plan.rounds();
  const double tiles = even + 0.12 * std::max(0.0, std::min(choices.blocks, 3) * rounds - even);

  // One step. Below 64 columns, reading A from shared memory takes longer than multiplying by it.
  const double tensor =
      spec.tile_m / 64.0 * spec.row_bytes() / 32 * std::max(spec.tile_n / 2.0, (64 + spec.tile_n) / 4.0);
  const double b_rows = choices.resident ? spec.tile_n / real(plan.rounds()) : spec.tile_n;
  const double own_rows = real(plan.layout.a_rows) / choices.cluster_n + b_rows / choices.cluster_m;
  const double overhang =
      spec.pass == Sm90Pass::weight ? 0 : 1 - real(product.channels) / real(round_up(product.channels, spec.tile_k));
  const double intake = std::max((plan.layout.a_rows + b_rows) * spec.row_bytes() / intake_bytes_per_cycle,
                                 own_rows * ceil_div(spec.row_bytes(), 128) * (loaded_row + ragged_row * overhang));
  const double starved =
      plan.rounds() * steps > plan.layout.stages ? memory_latency / std::max(1, plan.layout.stages - 1) : 0;

  // The multiprocessor's units must do all its tiles' work, and each block must do its own in sequence.
  const double stores = real(std::min<std::int64_t>(spec.tile_m, product.m)) * stored_row *
                        ceil_div(spec.out_columns() * size_of(spec.epilogue.out), std::min(spec.chunk_bytes(), 128));
  const double busy = tiles * std::max(steps * tensor, steps * intake + stores);
  const double loop = steps * std::max({tensor + 15, intake, issue_cycles(spec), starved});
  const double finish = finish_cycles(product, plan);
  const double deepest = loop * (plan.depth.steps_per_split / steps - 1) / 2;  // What the deepest phase's tile adds.
  const double chain =
      spec.pingpong ? rounds * std::max(loop, (loop + finish) / 2) : rounds * (loop + finish) - finish + deepest;
  const double cycles = std::pow(std::pow(busy, 8) + std::pow(chain, 8), 0.125) + finish * (spec.split ? together : 1);

  // Few blocks cannot keep memory busy.
  const double memory_us =
      1e6 * tensor_bytes(product.contraction) / target.bandwidth * std::max(1.0, std::sqrt(100 / blocks));
  const double copies_us =
      product.copy_bytes() == 0 ? 0 : launch_us + 2e6 * real(product.copy_bytes()) / target.bandwidth;
  const double reduction_us =
      plan.reduces ? launch_us + 2e6 * real(choices.slices * product.slice_bytes()) / target.bandwidth : 0;
  const bool clustered =
      spec.pass == Sm90Pass::weight ? choices.cluster() > 1 : spec.pass == Sm90Pass::data && choices.cluster_m > 1;
  return launch_us + (choices.cluster() > 1 ? cluster_launch_us : 0) + (room <= together ? exposed_prologue_us : 0) +
         copies_us + reduction_us +
         (clustered ? clustered_gradient : 1) *
             smooth_max(1e6 * cycles / (target.clock_hz * sustained_clock_share),
                        blocks * steps * own_rows * spec.row_bytes() / l2_bytes_per_us, memory_us);
}

}  // namespace strop::cuda::sm90
