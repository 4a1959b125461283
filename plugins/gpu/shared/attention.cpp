#include "gpu/shared/attention.hpp"

namespace strop::gpu {
namespace {

Strided strided(const std::optional<Operand>& operand) {
  if (!operand) return {};
  Dims strides = operand->strides;
  strides.resize(4);
  return {nullptr, strides[0], strides[1], strides[2], strides[3]};
}

Strided strided_table(const std::optional<Operand>& table) {
  const Strided plain = strided(table);
  return {nullptr, plain.batch, 0, 0, plain.head};
}

}  // namespace

AttentionForm form_of(const plugin::Attention& problem, bool packs, int widest) {
  const Operand& y = problem.y;
  const Strided mask = strided(problem.mask);
  const Dims multiples{y.strides[0], y.strides[1], y.strides[2], y.shape[3]};
  return {.input = problem.q.dtype,
          .out = y.dtype,
          .depth = problem.depth(),
          .value_depth = problem.value_depth(),
          .slices = ceil_div(problem.value_depth(), widest),
          .store_width = y.strides[3] == 1 ? vector_width(y, 4, multiples) : 1,
          .packs = packs && problem.group() > 1,
          .banded = problem.banded,
          .has_lengths = problem.lengths.has_value(),
          .paged = problem.pages.has_value(),
          .has_logarithms = problem.log_sum_exp.has_value(),
          .masked = problem.mask.has_value(),
          .mask = problem.mask ? problem.mask->dtype : f32,
          .mask_has_rows = mask.row != 0 || (packs && problem.group() > 1 && mask.head != 0),
          .mask_repeats = problem.mask_period() < problem.batch(),
          .mask_is_dense = mask.column == 1 || !problem.mask || problem.keys() <= 1,
          .mask_width =
              mask.column == 1 ? vector_width(*problem.mask, 2, {mask.batch, mask.head, mask.row, problem.keys()}) : 1};
}

std::string refusal_of_vectors(const plugin::Attention& problem) {
  if (problem.q.dtype == f32) return "needs inputs in f16 or bf16, got f32";
  for (const auto& [name, tensor] : {std::pair{"q", &problem.q}, {"k", &problem.k}, {"v", &problem.v}}) {
    const Dims& strides = tensor->strides;
    if (strides[3] != 1 || vector_width(*tensor, 8, {strides[0], strides[1], strides[2], tensor->shape[3]}) != 8)
      return fmt::format("needs the rows of {} contiguous, and in whole, aligned vectors of 16 bytes", name);
  }
  return {};
}

AttentionGrid::AttentionGrid(const plugin::Attention& problem, const AttentionForm& form, int tile_m, int tile_n,
                             int splits)
    : form(form), tile_m(tile_m), tile_n(tile_n), splits(splits) {
  const int heads = form.packs ? problem.group() : 1;
  packs = narrow(i64{problem.batch()} * problem.heads() / heads);
  rows = problem.queries() * heads;
  const int row_tiles = ceil_div(rows, tile_m);
  tiles = i64{packs} * row_tiles * form.slices * splits;
  const int samples = std::min(row_tiles, 9);
  for (int sample = 0; sample < samples; ++sample) {
    const int first = narrow(i64{sample} * (row_tiles - 1) / std::max(samples - 1, 1)) * tile_m;
    const int begin = problem.band.keys_of(first / heads, problem.keys()).begin;
    const int end = problem.band.keys_of((std::min(first + tile_m, rows) - 1) / heads, problem.keys()).end;
    const double steps = ceil_div(ceil_div(end, tile_n) - begin / tile_n, splits);
    mean_steps += steps / samples;
    most_steps = std::max(most_steps, steps);
  }
}

std::vector<int> AttentionGrid::useful_splits(i64 slots, int fewest_steps) const {
  std::vector<int> counts{1};
  for (const i64 wanted : {slots / 2, slots, 2 * slots}) {
    const auto count = narrow(std::min(wanted / std::max<i64>(tiles, 1), static_cast<i64>(most_steps) / fewest_steps));
    if (count > counts.back()) counts.push_back(count);
  }
  return counts;
}

std::size_t AttentionGrid::workspace_bytes() const {
  return splits > 1 ? sizeof(float) * packs * rows * form.slices * splits * form.part_floats() : 0;
}

double AttentionGrid::memory_us(const Target& target, const plugin::Attention& problem) const {
  const double staged = real(tiles) * mean_steps * tile_n * (form.depth + form.slice()) * size_of(form.input);
  const double own = distinct_bytes(problem.q) + distinct_bytes(problem.y);
  const double held = std::min(staged, distinct_bytes(problem.k) + distinct_bytes(problem.v));
  const double l2_bandwidth = 42 * target.clock_hz * target.units;
  return std::max((own + held) / target.bandwidth, (own + staged) / l2_bandwidth) * 1e6;
}

double AttentionGrid::join_us(const Target& target) const {
  return splits > 1 ? 1.2 + 0.5 * ceil_div(splits, 16) + 2 * real(workspace_bytes()) / target.bandwidth * 1e6 : 0;
}

AttentionParams AttentionGrid::params(const Target& target, const plugin::Attention& problem) const {
  const int heads = form.packs ? problem.group() : 1;
  const auto is_wide = [](const std::optional<Operand>& table) { return table && table->dtype == DType::i64; };
  // Tiles of uneven length balance best longest first, among as many packs as have their keys in L2 together.
  const double pack_bytes =
      real(problem.keys()) * (form.depth + form.value_depth) * size_of(form.input) * heads / problem.group();
  const double fitting = form.banded ? real(target.cache_bytes) / 2 / std::max(pack_bytes, 1.0) : 1;
  const int bands = std::max(static_cast<int>(std::ceil(packs / std::max(fitting, 1.0))), 1);
  TileSchedule schedule{};
  schedule.work_count = narrow(tiles);
  schedule.inner_batches = Divisor(form.slices);
  schedule.cluster_m = schedule.cluster_n = 1;
  schedule.arrange(packs, ceil_div(rows, tile_m), std::max(ceil_div(packs, bands), 1));
  return {.q = strided(problem.q),
          .k = strided(problem.k),
          .v = strided(problem.v),
          .mask = strided(problem.mask),
          .lengths = strided_table(problem.lengths),
          .pages = strided_table(problem.pages),
          .y = strided(problem.y),
          .log_sum_exp = strided(problem.log_sum_exp),
          .schedule = schedule,
          .band = problem.band,
          .pack_heads = Divisor(heads),
          .packs_in_sequence = Divisor(problem.heads() / heads),
          .packs_in_group = Divisor(problem.group() / heads),
          .page_size = Divisor(problem.k.shape[2]),
          .mask_period = Divisor(problem.mask_period()),
          .rows = Divisor(rows),
          .all_rows = packs * rows,
          .keys = problem.keys(),
          .page_count = narrow(problem.k.shape[0]),
          .splits = splits,
          .parts = nullptr,
          .scale = 0,
          .wide_lengths = is_wide(problem.lengths),
          .wide_pages = is_wide(problem.pages)};
}

AttentionKernel::AttentionKernel(const Target& target, const plugin::Attention& problem, const AttentionGrid& tiles,
                                 const Grid& grid, const std::shared_ptr<const Module>& module)
    : problem_(problem),
      unbound_(tiles.params(target, problem)),
      workspace_bytes_(tiles.workspace_bytes()),
      attend_(module, target, "attention", grid) {
  if (tiles.splits == 1) return;
  join_.emplace(module, target, "join",
                Grid{blocks_for(i64{unbound_.all_rows} * tiles.form.slices, AttentionForm::join_warps),
                     AttentionForm::join_warps * warp_size});
}

void AttentionKernel::run(const Arguments& arguments) const {
  if (unbound_.all_rows == 0) return;
  const auto address = [&](const std::optional<Operand>& operand) {
    return operand ? operand->address(arguments) : nullptr;
  };
  AttentionParams params = unbound_;
  params.q.data = problem_.q.address(arguments);
  params.k.data = problem_.k.address(arguments);
  params.v.data = problem_.v.address(arguments);
  params.y.data = problem_.y.address(arguments);
  params.mask.data = address(problem_.mask);
  params.lengths.data = address(problem_.lengths);
  params.pages.data = address(problem_.pages);
  params.log_sum_exp.data = address(problem_.log_sum_exp);
  params.parts = static_cast<float*>(arguments.workspace);
  params.scale = problem_.scale.value(arguments);
  launch(attend_, params, arguments.stream);
  if (join_) (*join_)(params, arguments.stream);
}

}  // namespace strop::gpu
