#include "gpu/shared/contraction.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace strop::gpu {
namespace {

constexpr std::int64_t largest_split_workspace = std::int64_t{32} << 20U;

template <class Visit>
void for_each_axis(const Contraction& problem, Visit visit) {
  for (const auto* axes : {&problem.batch, &problem.rows, &problem.depth}) std::ranges::for_each(*axes, visit);
  visit(problem.columns);
}

bool is_mirrored(const Contraction& problem) {
  return problem.direction == plugin::Direction::weight && !problem.windows.empty();
}

bool is_vast(const Operand* tensor) {
  double span = 0;
  for (std::size_t dim = 0; dim < tensor->shape.size(); ++dim)
    span += real(tensor->shape[dim]) * std::abs(real(tensor->strides[dim]));
  return span >= 0x1p30;
}

/// Whether 31 bits are too few, with room to spare for the overhang of tiles and of a prefetched step.
bool is_wide(const Contraction& problem, const Tiling& tiling) {
  const double overhang = std::max(1024, 2 * tiling.k);
  double reach = std::max({real(problem.m()), real(problem.n()), real(problem.k()), real(tiling.blocks(problem))}) * 2;
  for (const auto step : {&Axis::a, &Axis::b, &Axis::addend, &Axis::out}) {
    double span = step == &Axis::a ? std::abs(real(problem.a_origin)) : 0;
    for_each_axis(problem, [&](const Axis& axis) { span += real(axis.size) * std::abs(real(axis.*step)); });
    reach = std::max(reach, span + overhang * std::abs(real(problem.depth.front().*step)));
  }
  for (std::size_t dim = 0; dim < problem.windows.size(); ++dim) {
    const auto [input, stride, padding, dilation] = problem.windows[dim];
    reach = std::max(reach, real(input + padding) + real(stride) * real(problem.rows[dim + 1].size) +
                                real(dilation) * (real(problem.depth[dim].size) + overhang));
  }
  if (problem.phases == 1) return reach >= 0x1p31;
  // Other phases have a pixel more, or start further on.
  return 4 * reach >= 0x1p31 || std::ranges::any_of(std::array{&problem.b, &problem.out}, is_vast) ||
         (problem.epilogue.addend && is_vast(&*problem.epilogue.addend));
}

AxisParams axis_params(const Axis& axis) {
  return {axis.size, Divisor(axis.size), 0, axis.a, axis.b, axis.addend, axis.out};
}

ContractionParams params_of(const Contraction& problem, const Tiling& tiling, int out_vector) {
  ContractionParams params{};
  params.origin = axis_params(problem.origin);
  params.origin.a = problem.a_origin;
  params.channels_per_batch = problem.channels_per_batch;
  params.batches = problem.batches();
  params.m = problem.m();
  params.n = problem.n();
  params.k = problem.k();
  params.tiles_m = axis_params({ceil_div(problem.m(), tiling.m)});
  params.tiles_n = axis_params({ceil_div(problem.n(), tiling.n)});
  std::ranges::transform(problem.rows, params.rows, axis_params);
  params.columns = axis_params(problem.columns);
  // Without channels nothing is loaded, but the depth is still divided by their number.
  std::ranges::transform(problem.depth, params.depth, [](Axis axis) {
    axis.size = std::max<std::int64_t>(axis.size, 1);
    return axis_params(axis);
  });
  std::ranges::transform(problem.windows, params.windows, [](const Window& window) {
    return WindowParams{window.input, window.stride, window.padding, window.dilation};
  });
  params.splits = Slices(params.batches * params.m * params.n, tiling.splits, out_vector);
  params.k_per_split = tiling.steps(problem) * tiling.k;
  if (problem.a_scale) {
    params.a_scale_stride = problem.a_scale->strides[0];
    params.scaled_rows = Divisor(problem.m() / problem.a_scale->shape[0]);
  }
  params.batch_axes = static_cast<int>(problem.batch.size());
  std::ranges::transform(problem.batch, params.batch, axis_params);
  return params;
}

/// The widest access that can run along an axis of a tensor, whose member of each axis is `step`.
int contiguous_width(const Contraction& problem, const Tensor& tensor, std::int64_t Axis::*step, const Axis& along,
                     int most) {
  if (along.*step != 1) return 1;
  Dims multiples{along.size, step == &Axis::a ? problem.a_origin : problem.origin.*step};
  if (problem.phases > 1) multiples.insert(multiples.end(), tensor.strides.begin() + 2, tensor.strides.end());
  for_each_axis(problem, [&](const Axis& axis) {
    if (&axis != &along) multiples.push_back(axis.*step);
  });
  return vector_width(tensor, most, multiples);
}

/// Whether the neighbours along the innermost window always lie inside the input together.
bool lines_are_whole(const Contraction& problem) {
  const Window& window = problem.windows.back();
  const std::int64_t last = window.pixel(problem.rows.back().size - 1, problem.depth.end()[-2].size - 1);
  return window.padding <= 0 && last < window.input;
}

Walk walk_of(const Contraction& problem, const Operand& tensor, std::int64_t Axis::*step, const Axis& lines, int most) {
  const Axis& depth = problem.depth.end()[is_mirrored(problem) ? -2 : -1];
  const bool along_depth = lines.*step == 0 || (depth.*step != 0 && std::abs(depth.*step) <= std::abs(lines.*step));
  const bool along_pixels = step == &Axis::a && !problem.windows.empty() && along_depth == is_mirrored(problem);
  if (along_pixels && !lines_are_whole(problem)) return {along_depth, 1};
  return {along_depth, contiguous_width(problem, tensor, step, along_depth ? depth : lines, most)};
}

}  // namespace

std::size_t Tiling::workspace_bytes(const Contraction& problem) const {
  return splits == 1 ? 0 : splits * problem.batches() * problem.m() * problem.n() * sizeof(float);
}

std::vector<int> useful_splits(const Target& target, const Contraction& problem, int tile_m, int tile_n, int tile_k) {
  const std::int64_t tiles = problem.batches() * ceil_div(problem.m(), tile_m) * ceil_div(problem.n(), tile_n);
  const std::int64_t steps = ceil_div(problem.k(), tile_k);
  std::vector<int> splits{1};
  for (const int count : {2, 3, 4, 6, 8, 16, 32, 64, 128, 256, 512}) {
    if (problem.phases > 1 || tiles == 0 || tiles > 4 * target.units / count || steps < std::int64_t{2} * count) break;
    if (count * problem.batches() * problem.m() * problem.n() * 4 > largest_split_workspace) break;
    if ((count - 1) * ceil_div(steps, count) < steps) splits.push_back(count);
  }
  return splits;
}

double split_us(const Target& target, const Contraction& problem, const Tiling& tiling) {
  // The second kernel's threads stand along the columns, so it is slow to write an output that lies the other way.
  const double passes = problem.columns.out == 1 || problem.n() == 1 ? 2 : 2 + 16.0 / tiling.splits;
  return tiling.splits == 1 ? 0 : 1.5 + passes * 1e6 * real(tiling.workspace_bytes(problem)) / target.bandwidth;
}

Walk walk_of_a(const Contraction& problem, int most) {
  return walk_of(problem, problem.a, &Axis::a, is_mirrored(problem) ? problem.rows.front() : problem.rows.back(), most);
}

Walk walk_of_b(const Contraction& problem, int most) {
  return walk_of(problem, problem.b, &Axis::b, problem.columns, most);
}

int output_width(const Contraction& problem, int most) {
  if (problem.epilogue.gated) {
    const int pairs = contiguous_width(problem, problem.out, &Axis::out, problem.columns, most / 2);
    return 2 * static_cast<int>(std::gcd(pairs, problem.out_columns()));
  }
  const int width = contiguous_width(problem, problem.out, &Axis::out, problem.columns, most);
  const std::optional<Operand>& addend = problem.epilogue.addend;
  return addend ? contiguous_width(problem, *addend, &Axis::addend, problem.columns, width) : width;
}

ContractionSpec contraction_spec(const Contraction& problem, const Tiling& tiling) {
  return {.a = problem.a.dtype,
          .b = problem.b.dtype,
          .windows = static_cast<int>(problem.windows.size()),
          .wide = is_wide(problem, tiling),
          .mirrored = is_mirrored(problem),
          .epilogue = epilogue_spec(problem.epilogue, problem.out)};
}

Words contraction_sizes(const plugin::Problem& problem, const Config& config) {
  return words_of<ContractionSizes>(params_of(contraction_of(problem), Tiling::from(config), 1));
}

ContractionKernel::ContractionKernel(const Target& target, const plugin::Problem& problem, const Tiling& tiling,
                                     const Shape& shape, const std::shared_ptr<const Module>& module)
    : problem_(contraction_of(problem)), workspace_bytes_(tiling.workspace_bytes(problem_)) {
  for (std::int64_t index = 0; index < problem_.phases; ++index) {
    const Contraction phase = contraction_of(problem, index);
    const Grid grid = evenly_spread(target, {blocks_for(tiling.blocks(phase)), shape.threads, shape.shared_bytes});
    phases_.push_back({params_of(phase, tiling, shape.out_vector), Launcher(module, target, shape.name, grid)});
  }
  if (tiling.splits > 1) sum_splits_.emplace(module, target, "sum_splits", grid_of(phases_.front().params.splits));
}

void ContractionKernel::run(const Arguments& arguments) const {
  for (const auto& [unbound, multiply] : phases_) {
    ContractionParams params = unbound;
    params.a = problem_.a.address(arguments);
    params.b = problem_.b.address(arguments);
    if (problem_.a_scale) params.a_scale = problem_.a_scale->address(arguments);
    params.epilogue = epilogue_params(problem_.epilogue, problem_.out, arguments);
    params.splits.sums = static_cast<float*>(arguments.workspace);
    multiply(params, arguments.stream);
    if (sum_splits_) (*sum_splits_)(params, arguments.stream);
  }
}

}  // namespace strop::gpu
