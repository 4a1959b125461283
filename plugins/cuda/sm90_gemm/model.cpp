// The Hopper family's cost model.
#include "cuda/sm90_gemm/scaled.hpp"
#include "cuda/targets.hpp"
#include "gpu/shared/scaled.hpp"

namespace strop::cuda::sm90 {

/// In cycles unless their names say otherwise.
struct Costs {
  double clock_share;    ///< What the multiprocessors sustain...
  double tensor_share;   ///< ...and what their tensor cores do of that.
  double operand_row;    ///< What each row that `wgmma` reads from shared memory adds, by the power that it takes.
  double intake_bytes;   ///< Of one multiprocessor, in a cycle.
  double loaded_row;     ///< The copy engine's time for a row of a box...
  double gathered_row;   ///< ...or of a window...
  double ragged_row;     ///< ...what it adds if that overhangs the tensor...
  double stored_row;     ///< ...and its time to store one.
  double shortest_step;  ///< The producer's own time for a step...
  double gradient_step;  ///< ...and in a weight gradient, where each line and each window adds to it.
  double gradient_line, gradient_window;
  double step_gap;       ///< Between a consumer's steps...
  double splitting_gap;  ///< ...and where it splits f32.
  double memory_latency;
  double finish;                                  ///< From a tile's last multiplication to its first output.
  double box_bytes, vector_bytes, element_bytes;  ///< What a consumer then stores in a cycle, in each way.
  double slow_step, summarised_element;           ///< What each element adds.
  double joining, joined_block, joined_element;   ///< The finish of a split.
  double uneven;                                  ///< The share of a spare place that a multiprocessor gets by chance.
  double l2_bytes_per_us;
  double memory_share, saturating_blocks;
  double launch_us, cluster_launch_us, pair_launch_us;
  double exposed_prologue_us;  ///< Where the next kernel's blocks find no room beside this one's.
  double helper_us;            ///< Another kernel's launch.
  double clustered_gradient;   ///< A factor: its producer has the longer loop, and more boxes to share.
  double pingpong, resident, shared_a, shared_b, large_cluster, lone_consumer, three_consumers, two_blocks, more_blocks,
      narrow_rows, splitting;  ///< Factors too.
};

STROP_FITTED(Costs, sm90_gemm_costs){.clock_share = 1.49,
                                     .tensor_share = 0.568,
                                     .operand_row = 0.0128,
                                     .intake_bytes = 48.5,
                                     .loaded_row = 2.35,
                                     .gathered_row = 3.51,
                                     .ragged_row = 11.1,
                                     .stored_row = 4.97,
                                     .shortest_step = 465,
                                     .gradient_step = 120,
                                     .gradient_line = 0.5,
                                     .gradient_window = 30,
                                     .step_gap = 17.5,
                                     .splitting_gap = 352,
                                     .memory_latency = 3090,
                                     .finish = 1410,
                                     .box_bytes = 14.1,
                                     .vector_bytes = 8.26,
                                     .element_bytes = 7.95,
                                     .slow_step = 0.363,
                                     .summarised_element = 0.0494,
                                     .joining = 6020,
                                     .joined_block = 100,
                                     .joined_element = 0.28,
                                     .uneven = 0.0771,
                                     .l2_bytes_per_us = 13700000,
                                     .memory_share = 1.05,
                                     .saturating_blocks = 123,
                                     .launch_us = 0.986,
                                     .cluster_launch_us = 1.17,
                                     .pair_launch_us = 0.208,
                                     .exposed_prologue_us = 0.297,
                                     .helper_us = 1.73,
                                     .clustered_gradient = 1.1,
                                     .pingpong = 0.961,
                                     .resident = 0.924,
                                     .shared_a = 1.09,
                                     .shared_b = 1.12,
                                     .large_cluster = 0.882,
                                     .lone_consumer = 0.932,
                                     .three_consumers = 1.02,
                                     .two_blocks = 1.15,
                                     .more_blocks = 1.13,
                                     .narrow_rows = 0.943,
                                     .splitting = 1.34};

namespace {

const Costs& costs = sm90_gemm_costs;

double issue_cycles(const Sm90Spec& spec) {
  if (spec.pass != Sm90Pass::weight) return costs.shortest_step;
  return costs.gradient_step + costs.gradient_line * (spec.tile_m + spec.tile_n) + costs.gradient_window * spec.windows;
}

/// A step's. Below 64 columns, reading A from shared memory takes longer than multiplying by it.
double tensor_cycles(const Sm90Spec& spec) {
  const double rows = spec.tile_n + (spec.splits_f32 || spec.packed ? 0 : 64);
  const double each =
      std::max({(spec.tile_n - spec.spared) / 2.0, rows / 4, 16.0}) / costs.tensor_share + costs.operand_row * rows;
  return spec.tile_m / 64.0 * (spec.splits_f32 ? 12 : spec.row_bytes() / 32.0) * each;
}

/// From a tile's last multiplication to the end of its output.
double finish_cycles(const Product& product, const LaunchPlan& plan) {
  const Sm90Spec& spec = plan.spec;
  if (spec.split) {
    return costs.joining + costs.joined_block * plan.choices.split +
           costs.joined_element * real(std::min<std::int64_t>(spec.tile_m, product.m)) * spec.tile_n;
  }
  const double bytes = spec.box_stores()                     ? costs.box_bytes
                       : spec.stores == Sm90Stores::elements ? costs.element_bytes
                                                             : costs.vector_bytes;
  const double element = size_of(spec.epilogue.out) / bytes + costs.slow_step * slow_steps(spec.epilogue.program) +
                         (spec.cell != 0 ? costs.summarised_element : 0);
  return costs.finish + spec.consumer_rows() * spec.tile_n * element;
}

/// What the rest of the model does not explain.
double schedule_factor(const LaunchPlan& plan) {
  const auto& [spec, choices] = std::tie(plan.spec, plan.choices);
  const bool clustered =
      spec.pass == Sm90Pass::weight ? choices.cluster() > 1 : spec.pass == Sm90Pass::data && choices.cluster_m > 1;
  return (clustered ? costs.clustered_gradient : 1) * (spec.pingpong ? costs.pingpong : 1) *
         (choices.resident ? costs.resident : 1) * (choices.cluster_n > 1 ? costs.shared_a : 1) *
         (choices.cluster_m > 1 ? costs.shared_b : 1) *
         (choices.cluster_m * choices.cluster_n > 2 ? costs.large_cluster : 1) *
         (spec.consumers == 1   ? costs.lone_consumer
          : spec.consumers == 3 ? costs.three_consumers
                                : 1) *
         (choices.blocks == 2  ? costs.two_blocks
          : choices.blocks > 2 ? costs.more_blocks
                               : 1) *
         (spec.row_bytes() < 128 ? costs.narrow_rows : 1) * (spec.splits_f32 ? costs.splitting : 1);
}

/// The kernels before and after the product.
double helpers_us(const Target& target, const Product& product, const LaunchPlan& plan) {
  const auto pass_us = [&](std::int64_t bytes) {
    return bytes == 0 ? 0 : costs.helper_us + 2e6 * real(bytes) / target.bandwidth;
  };
  return pass_us(product.copy_bytes()) + pass_us(plan.reduces ? plan.choices.slices * product.slice_bytes() : 0);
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
  const double tiles = even + costs.uneven * std::max(0.0, std::min(choices.blocks, 3) * rounds - even);

  // One step.
  const double tensor = tensor_cycles(spec);
  const double b_rows = real(spec.b_bytes()) / spec.row_bytes() / (choices.resident ? plan.rounds() : 1);
  const double a_rows = real(plan.layout.a_rows * spec.a_row_bytes()) / spec.row_bytes();
  const double own_a_rows = a_rows / choices.cluster_n;
  const double own_rows = own_a_rows + b_rows / choices.cluster_m;
  const double overhang =
      spec.pass == Sm90Pass::weight ? 0 : 1 - real(product.channels) / real(round_up(product.channels, spec.tile_k));
  const double copying = own_rows * (costs.loaded_row + costs.ragged_row * overhang) +
                         (spec.a_windows() > 0 ? own_a_rows * (costs.gathered_row - costs.loaded_row) : 0);
  const double intake =
      std::max((a_rows + b_rows) * spec.row_bytes() / costs.intake_bytes, copying * ceil_div(spec.row_bytes(), 128));
  const double starved =
      plan.rounds() * steps > plan.layout.stages ? costs.memory_latency / std::max(1, plan.layout.stages - 1) : 0;
  const double gap = spec.splits_f32 ? costs.splitting_gap / spec.consumers : costs.step_gap;
  const auto [issuing, waiting] = block_cycles(spec);

  // The multiprocessor's units must do all its tiles' work, and each block must do its own in sequence.
  const double stores = real(std::min<std::int64_t>(spec.tile_m, product.m)) * costs.stored_row *
                        ceil_div(spec.out_columns() * size_of(spec.epilogue.out), std::min(spec.chunk_bytes(), 128));
  const double busy = tiles * std::max({steps * tensor, steps * intake + stores, steps * issuing * spec.consumers});
  const double loop = steps * std::max({tensor + gap, intake, issue_cycles(spec), starved,
                                        tensor / spec.consumers + issuing + waiting});
  const double finish = finish_cycles(product, plan);
  const double deepest = loop * (plan.depth.steps_per_split / steps - 1) / 2;  // What the deepest phase's tile adds.
  const double chain =
      spec.pingpong ? rounds * std::max(loop, (loop + finish) / 2) : rounds * (loop + finish) - finish + deepest;
  const double cycles = sharp_max(busy, chain) + finish * (spec.split ? together : 1);

  // Few blocks cannot keep memory busy.
  const double memory_us = 1e6 * (product.scaled ? tensor_bytes(*product.scaled) : tensor_bytes(product.contraction)) /
                           (target.bandwidth * costs.memory_share) *
                           std::max(1.0, std::sqrt(costs.saturating_blocks / blocks));
  const double cluster_us = spec.split ? costs.cluster_launch_us : choices.cluster() > 1 ? costs.pair_launch_us : 0;
  return costs.launch_us + cluster_us + (room <= together ? costs.exposed_prologue_us : 0) +
         helpers_us(target, product, plan) +
         schedule_factor(plan) * (product.scaled ? scaled_factor(plan) : 1) *
             smooth_max(1e6 * cycles / (target.clock_hz * costs.clock_share),
                        blocks * steps * own_rows * spec.row_bytes() / costs.l2_bytes_per_us, memory_us);
}

}  // namespace strop::cuda::sm90
