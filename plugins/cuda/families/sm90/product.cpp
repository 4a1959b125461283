#include "cuda/families/sm90/product.hpp"

#include <fmt/format.h>

#include "cuda/families/family.hpp"

namespace strop::cuda::sm90 {
namespace {

/// The one stride with which a tensor follows these axes, if there is one.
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

/// Takes a tensor that is given as depth, lines and batches. If the copy engine cannot reach it, it gets a copy.
Matrix matrix_of(const Boxed& tensor, int alignment) {
  Boxed transposed = tensor;
  std::swap(transposed.sizes[0], transposed.sizes[1]);
  std::swap(transposed.strides[0], transposed.strides[1]);
  const bool may_be_across = size_of(tensor.dtype) == 2;
  if (tensor.reachable(alignment)) return {tensor};
  if (may_be_across && transposed.reachable(alignment)) return {transposed, true};

  const bool across = may_be_across && tensor.strides[0] != 1 && tensor.strides[1] == 1;
  Matrix copy{across ? transposed : tensor, across, across ? transposed : tensor};
  // Long rows start on cache lines. A batch dimension that is broadcast stays so.
  const std::int64_t row_bytes = copy.boxed.sizes[0] * size_of(tensor.dtype);
  copy.copy_bytes = round_up(row_bytes, row_bytes >= 1024 ? 128 : 16);
  copy.boxed.strides[0] = 1;
  for (const std::size_t dim : {1, 3, 2}) {
    if (dim > 1 && tensor.strides[dim] == 0) continue;
    copy.boxed.strides[dim] = copy.copy_bytes / size_of(tensor.dtype);
    copy.copy_bytes *= copy.boxed.sizes[dim];
  }
  copy.copy_bytes = round_up(copy.copy_bytes, 256);
  return copy;
}

}  // namespace

Product::Product(const plugin::Problem& problem) : contraction(contraction_of(problem)) { refusal = describe(problem); }

std::string Product::describe(const plugin::Problem& problem) {
  if (std::string reason = refusal_of_types(contraction.a, contraction.b); !reason.empty() && !contraction.tf32) {
    return contraction.a.dtype == f32 && contraction.b.dtype == f32 ? "takes f32 only where TF32 is allowed" : reason;
  }
  if (contraction.flops() == 0) return "needs a problem that is not empty";
  const std::vector<Axis>& batch = contraction.batch;
  if (batch.size() > 2) return fmt::format("takes two batch dimensions that cannot be joined, got {}", batch.size());
  if (!batch.empty()) inner_batch = batch.back();
  if (batch.size() == 2) outer_batch = batch.front();
  if (std::max({m, n, contraction.k()}) > 0x7fff0000 ||
      real(batches()) * real(ceil_div(m, 64) + 1) * real(ceil_div(n, 16) + 1) > 0x1p30) {
    return "needs m, n, k and the number of tiles to fit 31 bits";
  }
  if (std::string reason = describe_inputs(problem); !reason.empty()) return reason;
  if (std::max(a.copy_bytes, b.copy_bytes) > std::int64_t{1} << 34U) return "cannot realign an operand of over 16 GiB";
  return describe_output();
}

std::string Product::describe_inputs(const plugin::Problem& problem) {
  const DType dtype = contraction.a.dtype;
  const Axis& depth = contraction.depth.back();
  const std::span filter = std::span(contraction.depth).first(contraction.windows.size());
  taps = Contraction::extent(filter);

  Axis third = outer_batch;
  if (contraction.windows.empty()) {
    a = matrix_of({dtype,
                   {channels, m, outer_batch.size, inner_batch.size},
                   {depth.a, contraction.rows.front().a, outer_batch.a, inner_batch.a}},
                  contraction.a.alignment);
  } else {
    if (std::string reason = im2col_refusal(im2col.emplace(problem)); !reason.empty()) return reason;
    const std::optional<std::int64_t> tap_stride = single_stride(filter, &Axis::b);
    if (!tap_stride) return "needs the filter's taps at even distances";
    third = {.size = taps, .b = *tap_stride};
  }
  // Across groups, a step that overhangs the channels would read the next group's.
  if (const int least = 32 / element_bytes(); batches() > 1 && im2col && channels % least != 0) {
    return fmt::format("needs each group's channels in multiples of {}, got {}", least, channels);
  }
  b = matrix_of(
      {dtype, {channels, n, third.size, inner_batch.size}, {depth.b, contraction.columns.b, third.b, inner_batch.b}},
      contraction.b.alignment);
  return {};
}

std::string Product::describe_output() {
  const std::optional<std::int64_t> out_rows = single_stride(contraction.rows, &Axis::out);
  const std::optional<std::int64_t> addend_rows = single_stride(contraction.rows, &Axis::addend);
  if (!out_rows || !addend_rows) return "needs the output's and the residual's pixels at even distances, as in NHWC";
  const Axis& columns = contraction.columns;
  out_strides = {*out_rows, columns.out, inner_batch.out, outer_batch.out};
  addend_strides = {*addend_rows, columns.addend, inner_batch.addend, outer_batch.addend};
  out = {contraction.out.dtype,
         {n, m, outer_batch.size, inner_batch.size},
         {columns.out, *out_rows, outer_batch.out, inner_batch.out}};
  // The copy engine writes whole units of 16 bytes.
  box_stores = out.reachable(contraction.out.alignment) && n * size_of(out.dtype) % 16 == 0;
  const std::optional<Operand>& addend = contraction.epilogue.addend;
  paired_addend = addend && columns.addend == 1 &&
                  vector_width(*addend, 2, {n, *addend_rows, inner_batch.addend, outer_batch.addend}) == 2;
  return {};
}

}  // namespace strop::cuda::sm90
