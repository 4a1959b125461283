#include "cuda/sm90_gemm/product.hpp"

#include <fmt/format.h>

#include "cuda/sm90_gemm/scaled.hpp"

namespace strop::cuda::sm90 {
namespace {

/// Gives a copy its strides and its size. Long rows start on cache lines, and a batch that is broadcast stays so.
Matrix laid_out(Matrix copy) {
  const int element = size_of(copy.boxed.dtype);
  const std::int64_t row_bytes = copy.boxed.sizes[0] * element;
  copy.copy_bytes = round_up(row_bytes, row_bytes >= 1024 ? 128 : 16);
  copy.boxed.strides[0] = 1;
  for (const std::size_t dim : {1, 3, 2}) {
    if (dim > 1 && copy.source->strides[dim] == 0) continue;
    copy.boxed.strides[dim] = copy.copy_bytes / element;
    copy.copy_bytes *= copy.boxed.sizes[dim];
  }
  copy.copy_bytes = round_up(copy.copy_bytes, 256);
  return copy;
}

/// Takes a tensor that is given as depth, lines and batches. If the copy engine cannot reach it, it gets a copy. Only
/// elements of `across_bytes` may stay across.
Matrix matrix_of(const Boxed& tensor, int alignment, int across_bytes = 2) {
  Boxed transposed = tensor;
  std::swap(transposed.sizes[0], transposed.sizes[1]);
  std::swap(transposed.strides[0], transposed.strides[1]);
  const bool may_be_across = size_of(tensor.dtype) == across_bytes;
  if (tensor.reachable(alignment)) return {tensor};
  if (may_be_across && transposed.reachable(alignment)) return {transposed, true};

  const bool across = may_be_across && tensor.strides[0] != 1 && tensor.strides[1] == 1 && tensor.sizes[1] > 32;
  return laid_out({across ? transposed : tensor, across, across ? transposed : tensor});
}

Matrix parts_of(const Boxed& tensor) {
  Boxed parts{bf16, tensor.sizes, tensor.strides};
  parts.sizes[0] = round_up(tensor.sizes[0], Sm90Spec::split_depth) * Sm90Spec::parts;
  return laid_out({parts, false, tensor});
}

/// B is split beforehand, and then has half as many bytes again, so it should be the smaller operand of a GEMM.
bool is_better_swapped(const Contraction& gemm) {
  return !gemm.epilogue.gated && gemm.m() < gemm.n() && (!gemm.b.constant || gemm.m() <= 128);
}

void swap_operands(Contraction& gemm) {
  std::swap(gemm.a, gemm.b);
  std::swap(gemm.rows.front(), gemm.columns);
  for (std::vector<Axis>* axes : {&gemm.batch, &gemm.rows, &gemm.depth}) {
    for (Axis& axis : *axes) std::swap(axis.a, axis.b);
  }
  std::swap(gemm.columns.a, gemm.columns.b);
}

/// A 1 x 1 convolution of channels-first images is a GEMM for each image, if the copy engine can reach their planes.
void batch_planes(Contraction& conv, bool splits_f32) {
  if (conv.windows.empty() || !conv.batch.empty() || conv.phases > 1 || conv.origin.b != 0) return;
  const std::span plane = std::span(conv.rows).subspan(1);
  for (std::size_t dim = 0; dim < plane.size(); ++dim) {
    const Window& window = conv.windows[dim];
    if (conv.depth[dim].size != 1 || window.padding != 0 || window.pixel(plane[dim].size - 1, 0) >= window.input)
      return;
  }
  const auto a = single_stride(plane, &Axis::a);
  const auto addend = single_stride(plane, &Axis::addend);
  const auto out = single_stride(plane, &Axis::out);
  if (a != 1 || !addend || !out || (size_of(conv.a.dtype) != 2 && !splits_f32)) return;
  const int vector = 16 / size_of(conv.a.dtype);
  if (vector_width(conv.a, vector, {conv.depth.back().a, conv.rows.front().a}) != vector) return;
  conv.batch = {conv.rows.front()};
  conv.rows = {{Contraction::extent(plane), 1, 0, *addend, *out}};
  conv.depth = {conv.depth.back()};
  conv.windows.clear();
  conv.channels_per_batch = 0;
}

std::vector<Axis> filter_of(const plugin::Conv& conv) {
  std::vector<Axis> filter;
  for (std::size_t dim = conv.w.shape.size(); dim-- > 2;)
    filter.push_back({.size = conv.w.shape[dim], .b = conv.w.strides[dim]});
  return filter;
}

Windowed windows_of_x(const plugin::Conv& conv) {
  Windowed windowed{conv.x, {}};
  for (std::size_t dim = conv.spatial_rank(); dim-- > 0;) {
    const std::int64_t reach = (conv.w.shape[dim + 2] - 1) * conv.dilation[dim];
    windowed.slides.push_back({.padding = conv.padding[dim],
                               .beyond = conv.padding_after[dim] - reach,
                               .stride = conv.stride[dim],
                               .positions = conv.y.shape[dim + 2],
                               .reach = reach,
                               .dilation = reach == 0 ? 1 : conv.dilation[dim]});
  }
  return windowed;
}

/// What covers the windows of all these phases, over `input` pixels of dy. The first has the most taps.
Slide slide_of(std::span<const Phase> phases, std::int64_t input) {
  const Phase& deepest = phases.front();
  Slide slide{.padding = deepest.padding,
              .beyond = 0,
              .stride = 1,
              .positions = 0,
              .reach = 0,
              .dilation = deepest.taps > 1 ? deepest.dilation : 1};
  for (const Phase& phase : phases) {
    slide.positions = std::max(slide.positions, phase.pixels);
    if (phase.taps > 0) slide.padding = std::max(slide.padding, phase.padding);
  }
  for (const Phase& phase : phases) {
    if (phase.taps > 0)
      slide.reach = std::max(slide.reach, slide.padding - phase.padding + (phase.taps - 1) * phase.dilation);
  }
  slide.beyond = slide.positions - slide.padding - input;
  return slide;
}

}  // namespace

Product::Product(const plugin::Problem& problem, bool swap)
    : scaled(problem.operation().ends_with("_gemm") ? std::optional<plugin::ScaledGemm>(problem) : std::nullopt),
      contraction(scaled ? contraction_of(*scaled) : deepest_phase(problem)),
      swapped(swap || is_packed()) {
  if (problem.operation().starts_with("conv")) conv.emplace(problem);
  refusal = describe();
}

std::string Product::describe() {
  splits_f32 = contraction.a.dtype == f32 && contraction.b.dtype == f32 && !contraction.tf32;
  if (std::string reason = scaled ? refusal_of_scaled(*scaled) : refusal_of_types(contraction.a, contraction.b, true);
      !reason.empty())
    return reason;
  if (contraction.flops() == 0) return "needs a problem that is not empty";
  const bool of_weights = contraction.direction == plugin::Direction::weight;
  if (of_weights && splits_f32) return "takes a weight gradient in f32 only where TF32 is allowed";
  if (!of_weights) batch_planes(contraction, splits_f32);
  if (splits_f32) swapped = !conv && is_better_swapped(contraction);
  if (swapped) swap_operands(contraction);
  const std::vector<Axis>& batch = contraction.batch;
  if (batch.size() > 2) return fmt::format("takes two batch dimensions that cannot be joined, got {}", batch.size());
  if (!batch.empty()) inner_batch = batch.back();
  if (batch.size() == 2) outer_batch = batch.front();
  m = contraction.m();
  n = contraction.n();
  channels = contraction.depth.back().size;

  std::string reason = conv && of_weights                     ? describe_weight_gradient(*conv)
                       : conv && !contraction.windows.empty() ? describe_windows(*conv)
                                                              : describe_matrices();
  if (!reason.empty()) return reason;
  if (std::max({m, n, contraction.k()}) > 0x7fff0000 ||
      real(batches()) * real(ceil_div(m, 64) + 1) * real(ceil_div(n, 16) + 1) > 0x1p30) {
    return "needs m, n, k and the number of tiles to fit 31 bits";
  }
  if (std::max(a.copy_bytes, b.copy_bytes) > std::int64_t{1} << 34U) return "cannot realign an operand of over 16 GiB";
  output = direct_output(*this);
  const bool boxes = output && output->stores == Sm90Stores::boxes;
  if (scaled) return describe_scaled();
  if (contraction.epilogue.gated && !boxes) return "needs a gated output in aligned rows";
  if (cell() != 0 && (!boxes || batches() > 1))
    return "needs one group, and the output in aligned rows, for statistics";
  if (output || (of_weights && slice_bytes() <= most_partial_bytes)) return {};
  return of_weights
             ? "needs so large a dw with its channels last, in multiples of 64"
             : "needs the output with its channels last, or in f32, or with aligned planes of 8 pixels or a multiple";
}

std::string Product::describe_matrices() {
  if (contraction.origin.b != 0) return "needs an output that more than one of the filter's taps reach";
  a = matrix_of({contraction.a.dtype,
                 {is_packed() ? ceil_div(channels, 2) : channels, m, outer_batch.size, inner_batch.size},
                 {contraction.depth.back().a, contraction.rows.front().a, outer_batch.a, inner_batch.a}},
                contraction.a.alignment,
                splits_f32     ? 4
                : is_grouped() ? 0
                               : 2);
  describe_weights(outer_batch.size, outer_batch.b);
  return {};
}

std::string Product::describe_scaled() {
  if (is_packed() && a.source) return "needs the depth of a packed b contiguous, and its columns aligned to 16 bytes";
  if (scaled->rows && (a.source || channels * element_bytes() % 16 != 0 || a.boxed.strides[1] >= 1 << 28))
    return "needs the rows that it gathers in aligned runs of 16 bytes";
  if (is_byte_type(contraction.out.dtype)) {
    const Dims multiples{contraction.out_columns(), output->strides.row, output->strides.inner_batch,
                         output->strides.outer_batch};
    output->stores = Sm90Stores::bytes;
    const bool pairs = contraction.columns.out == 1 && vector_width(contraction.out, 2, multiples) == 2;
    return pairs && !is_grouped() ? "" : "needs an output in 8 bits in aligned pairs of columns, and with no groups";
  }
  const bool needs_boxes = contraction.epilogue.gated || is_grouped();
  return needs_boxes && output->stores != Sm90Stores::boxes ? "needs a gated or a grouped output in aligned rows" : "";
}

std::string Product::describe_windows(const plugin::Conv& conv) {
  filter = filter_of(conv);
  taps = Contraction::extent(std::span(contraction.depth).first(filter.size()));
  if (conv.direction == plugin::Direction::forward) {
    windowed = windows_of_x(conv);
  } else if (std::string reason = describe_phases(conv); !reason.empty()) {
    return reason;
  }
  if (std::string reason = windowed->refusal(); !reason.empty()) return reason;
  // Across groups, a step that overhangs the channels would read the next group's.
  if (const int least = splits_f32 ? Sm90Spec::split_depth : 32 / element_bytes();
      inner_batch.size > 1 && channels % least != 0) {
    return fmt::format("needs each group's channels in multiples of {}, got {}", least, channels);
  }
  const std::optional<std::int64_t> tap_stride = single_stride(std::vector(filter.rbegin(), filter.rend()), &Axis::b);
  if (!tap_stride) return "needs the filter's taps at even distances";
  describe_weights(Contraction::extent(filter), *tap_stride);
  return {};
}

std::string Product::describe_phases(const plugin::Conv& conv) {
  pass = Sm90Pass::data;
  outer_batch.size = contraction.phases;
  windowed = {conv.y, {}};
  m = conv.x.shape[0];
  for (std::size_t dim = conv.spatial_rank(); dim-- > 0;) {
    if (conv.stride[dim] > Sm90ExtendedParams::most_phases)
      return fmt::format("needs strides of at most {}, got {}", Sm90ExtendedParams::most_phases, conv.stride[dim]);
    std::vector<Phase>& along = phases.emplace_back(phases_along(conv, dim));
    std::ranges::stable_sort(along, std::greater{}, &Phase::taps);
    m *= windowed->slides.emplace_back(slide_of(along, conv.y.shape[dim + 2])).positions;
    double total = 0;
    for (const Phase& phase : along) total += real(phase.taps);
    mean_depth *= total / real(along.front().taps * std::ssize(along));
  }
  return {};
}

void Product::describe_weights(std::int64_t third_size, std::int64_t third_stride) {
  const Boxed weights{contraction.b.dtype,
                      {channels, n, third_size, inner_batch.size},
                      {contraction.depth.back().b, contraction.columns.b, third_stride, inner_batch.b}};
  b = splits_f32 ? parts_of(weights) : matrix_of(weights, contraction.b.alignment, is_packed() ? 0 : 2);
}

// Rows are filters. Columns are taps and channels, and where x has windows, each tap's channels are padded to 64.
std::string Product::describe_weight_gradient(const plugin::Conv& conv) {
  pass = Sm90Pass::weight;
  filter = filter_of(conv);
  taps = Contraction::extent(filter);
  m = conv.w.shape[0] / conv.groups;
  n = channels = conv.w.shape[1];
  std::vector<Axis> depth{{conv.y.shape[0], conv.x.strides[0], conv.y.strides[0]}};
  bool pointwise = taps == 1;
  for (std::size_t dim = 0; dim < conv.spatial_rank(); ++dim) {
    const std::int64_t positions = conv.y.shape[dim + 2];
    depth.push_back({positions, conv.stride[dim] * conv.x.strides[dim + 2], conv.y.strides[dim + 2]});
    pointwise &= conv.padding[dim] == 0 && (positions - 1) * conv.stride[dim] < conv.x.shape[dim + 2];
  }
  pixels = Contraction::extent(depth);
  const auto columns_of = [&](const Tensor& tensor, std::int64_t count, std::int64_t pixel_stride) {
    const std::int64_t group_stride = conv.groups > 1 ? count * tensor.strides[1] : 0;
    return matrix_of(
        {tensor.dtype, {pixels, count, 1, conv.groups}, {pixel_stride, tensor.strides[1], 0, group_stride}},
        tensor.alignment);
  };
  const std::optional<std::int64_t> dy_stride = single_stride(depth, &Axis::b);
  if (!dy_stride) return "needs the pixels of dy at even distances, as in NHWC";
  a = columns_of(conv.y, m, *dy_stride);
  if (const std::optional<std::int64_t> x_stride = single_stride(depth, &Axis::a); pointwise && x_stride) {
    b = columns_of(conv.x, n, *x_stride);
    return {};
  }
  if (element_bytes() != 2) return "takes a weight gradient in TF32 only for a 1 x 1 filter with a stride of 1";
  if (channels % 8 != 0) return fmt::format("needs each group's channels in multiples of 8, got {}", channels);
  n = taps * round_up(channels, 64);
  b.across = true;
  return windowed.emplace(windows_of_x(conv)).refusal();
}

}  // namespace strop::cuda::sm90
