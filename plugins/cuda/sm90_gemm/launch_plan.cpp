#include "cuda/sm90_gemm/launch_plan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "cuda/sm90_gemm/scaled.hpp"
#include "cuda/targets.hpp"
#include "gpu/shared/scaled.hpp"

namespace strop::cuda::sm90 {
namespace {

constexpr int barrier_bytes = Sm90Spec::most_stages * RingLayout::barrier_bytes;

Sm90Spec spec_of(const Product& product, const Choices& choices, const Output& output, bool reduces) {
  const Contraction& problem = product.contraction;
  Sm90Spec spec{.input = problem.a.dtype,
                .splits_f32 = product.splits_f32,
                .swapped = product.swapped,
                .pass = product.pass,
                .windows = product.windows(),
                .a_across = product.a.across,
                .b_across = product.b.across,
                .tile_m = choices.tile_m,
                .tile_n = round_up(choices.tile_n, 16),
                .tile_k = choices.tile_k,
                .spared = choices.tile_n % 16,
                .consumers = choices.consumers,
                .pingpong = choices.pingpong,
                .split = choices.split > 1,
                .stores = output.stores,
                .scattered = output.scattered,
                .addend = choices.split > 1 ? std::min(output.addend, Sm90Addend::pairs) : output.addend,
                .repacks = product.a.source || (product.b.source && !product.splits_f32),
                .reduces = reduces,
                .reduced = problem.out.dtype,
                .epilogue = reduces ? EpilogueSpec{} : epilogue_spec(problem.epilogue, problem.out),
                .cell = product.cell()};
  if (product.scaled) add_scales(spec, product);
  return spec;
}

}  // namespace

Choices Choices::from(const Config& config, const Product& product) {
  const auto get = [&config](std::string_view name) { return integer(config, name); };
  return {get("tile_m"),
          get("tile_n"),
          get("tile_k"),
          get("consumers"),
          get("pingpong") != 0,
          get("blocks"),
          get("cluster_m"),
          get("cluster_n"),
          get("split"),
          get("resident") != 0,
          product.pass == Sm90Pass::weight ? get("slices") : 0,
          swaps(config)};
}

Config Choices::config() const {
  Config config{{"tile_m", tile_m},
                {"tile_n", tile_n},
                {"tile_k", tile_k},
                {"consumers", consumers},
                {"pingpong", pingpong ? 1 : 0},
                {"blocks", blocks},
                {"cluster_m", cluster_m},
                {"cluster_n", cluster_n},
                {"split", split},
                {"resident", resident ? 1 : 0}};
  if (slices != 0) config.set("slices", slices);
  if (swap) config.set("swap", 1);
  return config;
}

LaunchPlan::LaunchPlan(const Target& target, const Product& product, const Choices& choices)
    : choices(choices),
      reduces(choices.slices > 1 || !product.output),
      output(reduces ? partial_sums(product, choices.slices) : *product.output),
      workspace_bytes(product.copy_bytes() + (reduces ? choices.slices * product.slice_bytes() : 0)),
      spec(spec_of(product, choices, output, reduces)),
      tiles_m(static_cast<int>(ceil_div(product.m, choices.tile_m * choices.cluster_m))),
      tiles_n(static_cast<int>(ceil_div(product.n, choices.tile_n * choices.cluster_n))) {
  plan_depth(product);
  plan_schedule(target, product);
  plan_layout(target, product);
  const bool same_steps = product.contraction.phases == 1 || !(choices.pingpong || spec.split);
  legal = same_steps && (!product.scaled || suits_scaled(spec, choices)) &&
          (spec.spared == 0 || (spec.stores == Sm90Stores::along_rows && !spec.split)) &&
          (spec.b_across || spec.tile_n % (8 * choices.cluster_m) == 0) && (!spec.split || spec.cell == 0) &&
          spec.out_columns() % 16 == 0 &&
          (!reduces || choices.slices * product.slice_bytes() <= Product::most_partial_bytes) &&
          choices.blocks <= spec.resident_blocks() && layout.stages >= std::min(2, rounds() * depth.steps_per_split) &&
          shared_bytes <= shared_bytes_each(target, choices.blocks) &&
          (choices.split - 1) * depth.steps_per_split < depth.steps &&
          (!choices.resident || (product.batches_share_b() && choices.slices <= 1 && schedule.clusters % tiles_n == 0));
}

void LaunchPlan::plan_depth(const Product& product) {
  depth.channel_steps = Divisor(ceil_div(product.channels, spec.pass == Sm90Pass::weight ? 64 : choices.tile_k));
  depth.steps = static_cast<int>(ceil_div(product.steps(choices.tile_k), std::max(choices.slices, 1)));
  depth.splits = choices.split;
  depth.steps_per_split = ceil_div(depth.steps, choices.split);
  for (int dim = 0; dim < spec.windows; ++dim) {
    depth.taps[dim] = Divisor(product.filter[dim].size);
    depth.dilation[dim] = static_cast<int>(product.windowed->slides[dim].dilation);
  }
}

void LaunchPlan::plan_schedule(const Target& target, const Product& product) {
  // A cluster cannot straddle two of the chip's processing clusters, which have 16 or 18 multiprocessors each.
  const int groups = std::max(1, target.units / 16);
  const int size = choices.cluster();
  capacity = size <= 2 ? target.units * choices.blocks / size
                       : (groups - 1) * (16 * choices.blocks / size) + 10 * choices.blocks / size;
  schedule.work_count = static_cast<int>(product.batches() * std::max(choices.slices, 1) * tiles_m * tiles_n);
  schedule.clusters = spec.split ? schedule.work_count : std::min(schedule.work_count, capacity);
  if (spec.grouped) {
    schedule.work_count = static_cast<int>(std::ceil(expected_row_tiles(*product.scaled, spec.tile_m))) * tiles_n;
    schedule.clusters =
        static_cast<int>(std::min<std::int64_t>(most_row_tiles(*product.scaled, spec.tile_m) * tiles_n, capacity));
  }
  if (choices.resident && schedule.clusters > tiles_n) schedule.clusters -= schedule.clusters % tiles_n;

  // Rows go first while a row of tiles is short. Otherwise the tiles that run at once form a square.
  const int height = choices.tile_m * choices.cluster_m;
  const double square = std::sqrt(real(capacity) * height * choices.tile_n * choices.cluster_n);
  const int band =
      choices.resident || product.n <= 2048
          ? 1
          : std::min(tiles_m, static_cast<int>(std::bit_ceil(static_cast<unsigned>(0.8 * square / height))));
  schedule.arrange(tiles_m, tiles_n, band);
  schedule.inner_batches = Divisor(product.inner_batch.size);
  schedule.cluster_m = choices.cluster_m;
  schedule.cluster_n = choices.cluster_n;
}

void LaunchPlan::plan_layout(const Target& target, const Product& product) {
  const std::int64_t needed_rows = round_up(product.m, 8 * choices.cluster_n);
  layout.a_rows =
      spec.a_across || spec.gathers ? spec.tile_m : static_cast<int>(std::min<std::int64_t>(spec.tile_m, needed_rows));
  layout.resident = choices.resident ? 1 : 0;
  const int a_bytes = layout.a_rows * spec.a_row_bytes();
  const int b_bytes = spec.b_bytes();
  const int limit = shared_bytes_each(target, choices.blocks);
  const int kept = choices.resident ? static_cast<int>(std::min<std::int64_t>(i64{depth.steps} * b_bytes, limit)) : 0;
  const int streamed = choices.resident ? 0 : b_bytes;
  const auto place = [&](int stages) {
    layout.stages = stages;
    layout.b = round_up(stages * a_bytes, 1024);
    staging = round_up(layout.b + stages * streamed + kept, 1024);
    // The tensor cores read whole tiles of A, and a split's sums arrive where the stages were.
    const int a_reach = (stages - 1) * a_bytes + spec.tile_m * spec.a_row_bytes();
    const int inbox = spec.split ? spec.consumers * 4 * (spec.sums_per_thread() / 4 + choices.split - 1) * 512 : 0;
    layout.barriers = std::max({staging + spec.staging_bytes(), a_reach, inbox});
    listing = layout.barriers + barrier_bytes;
    shared_bytes = listing + (spec.grouped ? narrow(product.batches() + 1) * Sm90Spec::group_bytes : 0);
  };
  place(static_cast<int>(std::min<std::int64_t>(Sm90Spec::most_stages, i64{rounds()} * depth.steps_per_split)));
  if (shared_bytes > limit) place(std::clamp(limit / (a_bytes + streamed), 1, layout.stages));
  while (shared_bytes > limit && layout.stages > 1) place(layout.stages - 1);
}

}  // namespace strop::cuda::sm90
