#include "common/contraction.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "common/arithmetic.hpp"
#include "common/last_answer.hpp"

namespace strop {
namespace {

std::int64_t addend_stride(const plugin::Epilogue& epilogue, std::size_t dim) {
  return epilogue.addend ? epilogue.addend->strides[dim] : 0;
}

/// Appends an inner axis, as part of the last one where the two walk memory as one.
void join(std::vector<Axis>& axes, const Axis& inner) {
  if (inner.size == 1) return;
  if (!axes.empty()) {
    Axis& outer = axes.back();
    if (outer.a == inner.a * inner.size && outer.b == inner.b * inner.size &&
        outer.addend == inner.addend * inner.size && outer.out == inner.out * inner.size) {
      outer = {outer.size * inner.size, inner.a, inner.b, inner.addend, inner.out};
      return;
    }
  }
  axes.push_back(inner);
}

/// A convolution whose one tap never meets padding is a GEMM, if its pixels lie at even distances.
void drop_needless_windows(Contraction& conv) {
  std::vector<Axis> rows;
  for (const Axis& axis : conv.rows) join(rows, axis);
  bool needless = rows.size() <= 1;
  for (std::size_t dim = 0; dim < conv.windows.size(); ++dim) {
    const auto [input, stride, padding, dilation] = conv.windows[dim];
    needless = needless && conv.depth[dim].size == 1 && padding == 0 && (conv.rows[dim + 1].size - 1) * stride < input;
  }
  if (!needless) return;
  conv.rows = {rows.empty() ? Axis{} : rows.front()};
  conv.depth = {conv.depth.back()};
  conv.windows.clear();
}

/// Adds a spatial dimension, along which `a` has this stride. It sets the steps in `a` of the two axes.
void add_window(Contraction& conv, const Window& window, std::int64_t a_stride, Axis positions, Axis taps) {
  positions.a = window.stride * a_stride;
  taps.a = window.dilation * a_stride;
  conv.windows.push_back(window);
  conv.rows.push_back(positions);
  conv.depth.push_back(taps);
  conv.a_origin -= window.padding * a_stride;
}

Contraction forward_pass(const plugin::Conv& conv) {
  const auto& [x, w, y] = std::tie(conv.x.strides, conv.w.strides, conv.y.strides);
  const std::int64_t channels = conv.w.shape[1];
  const std::int64_t filters = conv.w.shape[0] / conv.groups;
  Contraction result{conv.x, conv.w, conv.y, conv.epilogue, conv.tf32};
  result.columns = {filters, 0, w[0], addend_stride(conv.epilogue, 1), y[1]};
  result.channels_per_batch = filters;
  result.a_scale = conv.x_scale;
  join(result.batch, {conv.groups, channels * x[1], filters * w[0], filters * result.columns.addend, filters * y[1]});
  result.rows.push_back({conv.y.shape[0], x[0], 0, addend_stride(conv.epilogue, 0), y[0]});
  for (std::size_t index = 0; index < conv.spatial_rank(); ++index) {
    const std::size_t dim = index + 2;
    add_window(result, {conv.x.shape[dim], conv.stride[index], conv.padding[index], conv.dilation[index]}, x[dim],
               {conv.y.shape[dim], 0, 0, addend_stride(conv.epilogue, dim), y[dim]}, {conv.w.shape[dim], 0, w[dim]});
  }
  result.depth.push_back({channels, x[1], w[1]});
  return result;
}

std::int64_t count_along(const plugin::Conv& conv, std::size_t dim) {
  return std::clamp<std::int64_t>(conv.x.shape[dim + 2], 1, conv.stride[dim]);
}

Phase phase_along(const plugin::Conv& conv, std::size_t dim, std::int64_t first) {
  const std::int64_t stride = conv.stride[dim];
  const std::int64_t common = std::gcd(stride, conv.dilation[dim]);
  const auto scaled_pixel = [&](std::int64_t tap) { return first + conv.padding[dim] - tap * conv.dilation[dim]; };
  std::int64_t last_tap = conv.w.shape[dim + 2] - 1;
  while (last_tap >= 0 && scaled_pixel(last_tap) % stride != 0) --last_tap;
  return {.first_pixel = first,
          .pixels = ceil_div(conv.x.shape[dim + 2] - first, stride),
          .taps = last_tap < 0 ? 0 : last_tap / (stride / common) + 1,
          .first_tap = std::max<std::int64_t>(last_tap, 0),
          .tap_step = -stride / common,
          .padding = last_tap < 0 ? 0 : -scaled_pixel(last_tap) / stride,
          .dilation = conv.dilation[dim] / common};
}

Contraction data_pass(const plugin::Conv& conv, std::int64_t phase) {
  const auto& [x, w, y] = std::tie(conv.x.strides, conv.w.strides, conv.y.strides);
  const std::int64_t channels = conv.w.shape[1];
  const std::int64_t filters = conv.w.shape[0] / conv.groups;
  Contraction result{conv.y, conv.w, conv.x, conv.epilogue, conv.tf32};
  result.columns = {channels, 0, w[1], addend_stride(conv.epilogue, 1), x[1]};
  result.channels_per_batch = channels;
  join(result.batch, {conv.groups, filters * y[1], filters * w[0], channels * result.columns.addend, channels * x[1]});
  result.rows.push_back({conv.x.shape[0], y[0], 0, addend_stride(conv.epilogue, 0), x[0]});
  for (std::size_t index = 0; index < conv.spatial_rank(); phase /= count_along(conv, index++)) {
    const std::size_t dim = index + 2;
    const Phase own = phase_along(conv, index, phase % count_along(conv, index));
    const std::int64_t spacing = own.pixels > 1 ? conv.stride[index] : 0;
    const std::int64_t addend = addend_stride(conv.epilogue, dim);
    add_window(result, {conv.y.shape[dim], 1, own.padding, own.dilation}, y[dim],
               {own.pixels, 0, 0, spacing * addend, spacing * x[dim]},
               {own.taps, 0, own.taps > 1 ? own.tap_step * w[dim] : 0});
    result.origin.b += own.first_tap * w[dim];
    result.origin.addend += own.first_pixel * addend;
    result.origin.out += own.first_pixel * x[dim];
  }
  result.depth.push_back({filters, y[1], w[0]});
  return result;
}

/// A forward convolution of x by y, in which images and channels change places, and so do stride and dilation.
Contraction weight_pass(const plugin::Conv& conv) {
  const auto& [x, w, y] = std::tie(conv.x.strides, conv.w.strides, conv.y.strides);
  const std::int64_t channels = conv.w.shape[1];
  const std::int64_t filters = conv.w.shape[0] / conv.groups;
  Contraction result{conv.x, conv.y, conv.w, conv.epilogue, conv.tf32};
  result.columns = {filters, 0, y[1], 0, w[0]};
  join(result.batch, {conv.groups, channels * x[1], filters * y[1], 0, filters * w[0]});
  result.rows.push_back({channels, x[1], 0, 0, w[1]});
  for (std::size_t index = 0; index < conv.spatial_rank(); ++index) {
    const std::size_t dim = index + 2;
    add_window(result, {conv.x.shape[dim], conv.dilation[index], conv.padding[index], conv.stride[index]}, x[dim],
               {conv.w.shape[dim], 0, 0, 0, w[dim]}, {conv.y.shape[dim], 0, y[dim]});
  }
  result.depth.push_back({conv.x.shape[0], x[0], y[0]});
  return result;
}

std::int64_t phase_count(const plugin::Conv& conv) {
  if (conv.direction != plugin::Direction::data || std::ranges::count(conv.x.shape, 0) != 0) return 1;
  std::int64_t count = 1;
  for (std::size_t dim = 0; dim < conv.spatial_rank(); ++dim) count *= count_along(conv, dim);
  return count;
}

Contraction contraction_of(const plugin::Conv& conv, std::int64_t phase) {
  Contraction result = conv.direction == plugin::Direction::forward ? forward_pass(conv)
                       : conv.direction == plugin::Direction::data  ? data_pass(conv, phase)
                                                                    : weight_pass(conv);
  result.phases = phase_count(conv);
  result.direction = conv.direction;
  // One binary serves all phases, so they keep the same windows.
  if (result.phases == 1) drop_needless_windows(result);
  return result;
}

/// `result` has the tensors, with B as depth by columns.
Contraction of_matrices(Contraction result) {
  const auto& [a, b, d] = std::tie(result.a.strides, result.b.strides, result.out.strides);
  const std::size_t row = d.size() - 2;
  const std::size_t column = row + 1;
  const plugin::Epilogue& epilogue = result.epilogue;
  for (std::size_t dim = 0; dim < row; ++dim) {
    join(result.batch, {result.out.shape[dim], a[dim], b[dim], addend_stride(epilogue, dim), d[dim]});
  }
  result.rows = {{result.out.shape[row], a[row], 0, addend_stride(epilogue, row), d[row]}};
  result.columns = {result.b.shape[column], 0, b[column], addend_stride(epilogue, column), d[column]};
  result.depth = {{result.a.shape[column], a[column], b[row]}};
  return result;
}

Contraction contraction_of(const plugin::Gemm& gemm) {
  Contraction result = of_matrices({gemm.a, gemm.b, gemm.d, gemm.epilogue, gemm.tf32});
  // Batches that share B, such as a linear layer's, are more rows of one product.
  if (!result.batch.empty() && result.batch.back().b == 0) {
    std::vector<Axis> rows{result.batch.back()};
    join(rows, result.rows.front());
    if (rows.size() == 1) {
      result.rows = std::move(rows);
      result.batch.pop_back();
    }
  }
  return result;
}

}  // namespace

Contraction contraction_of(const plugin::ScaledGemm& gemm) {
  plugin::Operand b = gemm.b.values;
  std::swap(b.shape.end()[-2], b.shape.back());
  std::swap(b.strides.end()[-2], b.strides.back());
  plugin::Operand d = gemm.d;
  if (d.dtype == DType::i32) d.dtype = f32;
  return of_matrices({gemm.a.values, b, d, gemm.epilogue});
}

double Contraction::flops() const {
  return 2.0 * static_cast<double>(batches() * m() * n()) * static_cast<double>(k());
}

std::int64_t Contraction::extent(std::span<const Axis> axes) {
  std::int64_t product = 1;
  for (const Axis& axis : axes) product *= axis.size;
  return product;
}

Axis Contraction::offsets(std::span<const Axis> axes, std::int64_t index) {
  Axis sum;
  for (std::size_t dim = axes.size(); dim-- > 0; index /= axes[dim].size) {
    const Axis& axis = axes[dim];
    const std::int64_t digit = index % axis.size;
    sum.a += digit * axis.a;
    sum.b += digit * axis.b;
    sum.addend += digit * axis.addend;
    sum.out += digit * axis.out;
  }
  return sum;
}

std::int64_t phase_count(const plugin::Problem& problem) {
  return problem.operation() == "gemm" ? 1 : phase_count(plugin::Conv(problem));
}

Contraction contraction_of(const plugin::Problem& problem, std::int64_t phase) {
  if (problem.operation() == "gemm") return contraction_of(plugin::Gemm(problem));
  return contraction_of(plugin::Conv(problem), phase);
}

Contraction deepest_phase(const plugin::Problem& problem) {
  if (problem.operation() == "gemm") return contraction_of(plugin::Gemm(problem));
  const plugin::Conv conv(problem);
  std::int64_t phase = 0;
  for (std::size_t dim = phase_count(conv) == 1 ? 0 : conv.spatial_rank(); dim-- > 0;) {
    phase = phase * count_along(conv, dim) + std::ranges::max(phases_along(conv, dim), {}, &Phase::taps).first_pixel;
  }
  return contraction_of(conv, phase);
}

std::shared_ptr<const Contraction> remembered_phase(const plugin::Problem& problem) {
  return last_answer(problem.key(), [&] { return std::make_shared<const Contraction>(deepest_phase(problem)); });
}

std::vector<Phase> phases_along(const plugin::Conv& conv, std::size_t dim) {
  std::vector<Phase> phases(count_along(conv, dim));
  for (std::int64_t first = 0; Phase & phase : phases) phase = phase_along(conv, dim, first++);
  return phases;
}

}  // namespace strop
