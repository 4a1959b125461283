#include "cuda/sm90_gemm/output.hpp"

#include "cuda/sm90_gemm/product.hpp"
#include "gpu/runtime/family.hpp"

namespace strop::cuda::sm90 {
namespace {

/// Rows and columns at even distances. The copy engine writes whole units of 16 bytes.
Output matrix_output(const Tensor& tensor, const Product& product, const Sm90Strides& strides) {
  const std::int64_t columns = product.contraction.epilogue.gated ? product.n / 2 : product.n;
  const Boxed boxed{tensor.dtype,
                    {columns, product.m, product.outer_batch.size, product.inner_batch.size},
                    {strides.column, strides.row, strides.outer_batch, strides.inner_batch}};
  const bool boxes = boxed.reachable(tensor.alignment) && columns * size_of(tensor.dtype) % 16 == 0;
  return {boxes ? Sm90Stores::boxes : Sm90Stores::elements, boxed, strides};
}

/// Whether every `width` columns of a tensor are one aligned run. `step` is its member of each axis.
bool has_column_vectors(const Product& product, const Tensor& tensor, std::int64_t Axis::*step, int width) {
  Dims multiples{product.n, product.inner_batch.*step, product.outer_batch.*step};
  for (const Axis& axis : product.contraction.rows) multiples.push_back(axis.*step);
  if (product.pass == Sm90Pass::data)
    multiples.insert(multiples.end(), tensor.strides.begin() + 2, tensor.strides.end());
  return product.contraction.columns.*step == 1 && vector_width(tensor, width, multiples) == width;
}

/// The same for every 8 rows of a 16-bit output.
bool has_row_vectors(const Product& product) {
  const Contraction& problem = product.contraction;
  Dims multiples{problem.columns.out, product.inner_batch.out, product.outer_batch.out};
  std::int64_t run = 1;
  auto axis = problem.rows.rbegin();
  for (; axis != problem.rows.rend() && (axis->size == 1 || axis->out == run); ++axis) run *= axis->size;
  for (; axis != problem.rows.rend(); ++axis) multiples.push_back(axis->out);
  multiples.push_back(run);
  return problem.phases == 1 && size_of(problem.out.dtype) == 2 && vector_width(problem.out, 8, multiples) == 8;
}

Sm90Addend addend_way(const Product& product, bool scattered) {
  const Contraction& problem = product.contraction;
  const std::optional<Operand>& addend = problem.epilogue.addend;
  if (!addend || !has_column_vectors(product, *addend, &Axis::addend, 2)) return Sm90Addend::elements;
  const bool like_output = size_of(addend->dtype) == 2 && size_of(problem.out.dtype) == 2 && problem.columns.out == 1;
  return like_output && !scattered && has_column_vectors(product, *addend, &Axis::addend, 8) ? Sm90Addend::staged
                                                                                             : Sm90Addend::pairs;
}

std::optional<Output> gradient_output(const Product& product) {
  const Tensor& dw = product.contraction.out;
  std::vector<Axis> columns(product.filter.rbegin(), product.filter.rend());
  columns.push_back({.size = dw.shape[1], .b = dw.strides[1]});
  const std::optional<std::int64_t> stride = single_stride(columns, &Axis::b);
  if (product.n != Contraction::extent(columns) || stride != 1) return std::nullopt;
  return matrix_output(dw, product, {dw.strides[0], 1, product.inner_batch.out, 0});
}

}  // namespace

std::optional<Output> direct_output(const Product& product) {
  if (product.pass == Sm90Pass::weight) return gradient_output(product);
  const Contraction& problem = product.contraction;
  const std::optional<std::int64_t> out_rows = single_stride(problem.rows, &Axis::out);
  const std::optional<std::int64_t> addend_rows = single_stride(problem.rows, &Axis::addend);
  const bool scattered = problem.phases > 1 || !out_rows || !addend_rows;
  const auto strides_of = [&](std::int64_t Axis::*step, const std::optional<std::int64_t>& even) {
    return Sm90Strides{even && !scattered ? *even : problem.rows.front().*step, problem.columns.*step,
                       product.inner_batch.*step, product.outer_batch.*step};
  };
  Output output = matrix_output(problem.out, product, strides_of(&Axis::out, out_rows));
  output.addend_strides = strides_of(&Axis::addend, addend_rows);
  output.scattered = scattered;
  output.addend = addend_way(product, scattered);
  if (scattered) {
    const bool vectors = has_column_vectors(product, problem.out, &Axis::out, 16 / size_of(problem.out.dtype));
    output.stores = vectors ? Sm90Stores::along_columns : Sm90Stores::elements;
  }
  if (problem.columns.out == 1 || product.n == 1) return output;
  if (has_row_vectors(product)) {
    output.stores = Sm90Stores::along_rows;
  } else if (problem.out.dtype == f32 && problem.rows.back().out == 1) {
    output.stores = Sm90Stores::fragments;
  } else if (product.conv) {
    return std::nullopt;
  }
  return output;
}

Output partial_sums(const Product& product, int slices) {
  const std::int64_t columns = product.partial_columns();
  const Sm90Strides strides{columns, 1, product.m * columns, product.slice_bytes() / 4};
  return {Sm90Stores::boxes,
          {f32,
           {columns, product.m, slices, product.inner_batch.size},
           {1, columns, strides.outer_batch, strides.inner_batch}},
          strides};
}

std::optional<std::int64_t> single_stride(std::span<const Axis> axes, std::int64_t Axis::*step) {
  std::optional<std::int64_t> stride;
  std::int64_t inner = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); inner *= axis++->size) {
    if (axis->size == 1) continue;
    if (stride && (*axis).*step != *stride * inner) return std::nullopt;
    if (!stride) stride = (*axis).*step;
  }
  return stride.value_or(0);
}

}  // namespace strop::cuda::sm90
