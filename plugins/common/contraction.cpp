#include "common/contraction.hpp"

#include <algorithm>
#include <tuple>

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

Contraction contraction_of(const plugin::Conv& conv) {
  const auto& [x, w, y] = std::tie(conv.x.strides, conv.w.strides, conv.y.strides);
  const std::int64_t channels = conv.w.shape[1];
  const std::int64_t filters = conv.w.shape[0] / conv.groups;
  Contraction result{conv.x, conv.w, conv.y, conv.epilogue, conv.tf32};
  result.columns = {filters, 0, w[0], addend_stride(conv.epilogue, 1), y[1]};
  result.channels_per_batch = filters;
  join(result.batch, {conv.groups, channels * x[1], filters * w[0], filters * result.columns.addend, filters * y[1]});
  result.rows.push_back({conv.y.shape[0], x[0], 0, addend_stride(conv.epilogue, 0), y[0]});
  for (std::size_t index = 0; index < conv.spatial_rank(); ++index) {
    const std::size_t dim = index + 2;
    const Window window{conv.x.shape[dim], conv.stride[index], conv.padding[index], conv.dilation[index]};
    result.windows.push_back(window);
    result.rows.push_back({conv.y.shape[dim], window.stride * x[dim], 0, addend_stride(conv.epilogue, dim), y[dim]});
    result.depth.push_back({conv.w.shape[dim], window.dilation * x[dim], w[dim]});
    result.a_origin -= window.padding * x[dim];
  }
  result.depth.push_back({channels, x[1], w[1]});
  drop_needless_windows(result);
  return result;
}

Contraction contraction_of(const plugin::Gemm& gemm) {
  const auto& [a, b, d] = std::tie(gemm.a.strides, gemm.b.strides, gemm.d.strides);
  const std::size_t row = gemm.batch_rank();
  const std::size_t column = row + 1;
  Contraction result{gemm.a, gemm.b, gemm.d, gemm.epilogue, gemm.tf32};
  for (std::size_t dim = 0; dim < row; ++dim) {
    join(result.batch, {gemm.d.shape[dim], a[dim], b[dim], addend_stride(gemm.epilogue, dim), d[dim]});
  }
  // Batches that share B, such as a linear layer's, are more rows of one product.
  result.rows = {{gemm.m(), a[row], 0, addend_stride(gemm.epilogue, row), d[row]}};
  if (!result.batch.empty() && result.batch.back().b == 0) {
    std::vector<Axis> rows{result.batch.back()};
    join(rows, result.rows.front());
    if (rows.size() == 1) {
      result.rows = std::move(rows);
      result.batch.pop_back();
    }
  }
  result.columns = {gemm.n(), 0, b[column], addend_stride(gemm.epilogue, column), d[column]};
  result.depth = {{gemm.k(), a[column], b[row]}};
  return result;
}

}  // namespace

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

Contraction contraction_of(const plugin::Problem& problem) {
  return problem.operation() == "conv" ? contraction_of(plugin::Conv(problem)) : contraction_of(plugin::Gemm(problem));
}

}  // namespace strop
