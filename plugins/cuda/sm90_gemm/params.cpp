#include "cuda/sm90_gemm/params.hpp"

#include "cuda/sm90_gemm/scaled.hpp"

namespace strop::cuda::sm90 {
namespace {

RepackJob repack_job(const Matrix& matrix, bool splits = false) {
  if (!matrix.source) return {};
  const auto& [dtype, sizes, strides] = *matrix.source;
  const int per_vector = 16 / size_of(matrix.boxed.dtype);
  const std::int64_t row_vectors =
      ceil_div(matrix.boxed.sizes[0], splits ? Sm90Spec::parts * Sm90Spec::split_run : per_vector);
  const int per_block = RepackParams::threads * (splits ? 1 : RepackParams::vectors_per_thread);
  const std::int64_t inner_batches = strides[3] == 0 ? 1 : sizes[3];
  const std::int64_t vectors = row_vectors * sizes[1] * inner_batches * (strides[2] == 0 ? 1 : sizes[2]);
  return {.from = nullptr,
          .to = nullptr,
          .blocks = static_cast<int>(ceil_div(vectors, per_block)),
          .vectors = static_cast<int>(vectors),
          .width = static_cast<int>(sizes[0]),
          .pitch = static_cast<int>(matrix.boxed.strides[1] / per_vector),
          .by_column = strides[0] != 1 && strides[1] == 1,
          .interleaved = Divisor(strides[0] != 1 && strides[2] == 1 && inner_batches == 1 ? sizes[2] : 1),
          .row_vectors = Divisor(row_vectors),
          .rows = Divisor(sizes[1]),
          .inner_batches = Divisor(inner_batches),
          .element_stride = strides[0],
          .row_stride = strides[1],
          .inner_batch_stride = strides[3],
          .outer_batch_stride = strides[2]};
}

/// Where a pair of blocks shares the operand, each loads half of every box.
TensorMap input_map(const Sm90Spec& spec, const Matrix& matrix, const Windowed* windowed, int lines, int sharers) {
  const bool packed = spec.packed && matrix.boxed.dtype == DType::u8;
  const int depth = std::min(packed ? spec.a_row_bytes() : spec.tile_k, 128 / size_of(matrix.boxed.dtype));
  const auto [inner, outer] =
      matrix.across ? std::pair(spec.panel_lines(), spec.tile_k / sharers) : std::pair(depth, lines / sharers);
  const MapUse use = spec.splits_f32 ? MapUse::exact : MapUse::factor;
  return windowed != nullptr ? im2col_map(*windowed, use, inner, outer) : tiled_map(matrix.boxed, use, inner, outer);
}

Sm90Sources sources_of(const Product& product) {
  const auto strides_of = [](const Matrix& matrix) {
    const auto& strides = matrix.boxed.strides;
    return Sm90Strides{strides[matrix.across ? 0 : 1], strides[matrix.across ? 1 : 0], strides[3], strides[2]};
  };
  Sm90Sources sources{};
  sources.a_strides = strides_of(product.a);
  sources.b_strides = strides_of(product.b);
  sources.channels = narrow(product.channels);
  if (!product.windowed) return sources;
  const Tensor& image = product.windowed->image;
  sources.a_strides = {image.strides[0], 1, product.channels, 0};
  for (int dim = 0; dim < product.windows(); ++dim) {
    sources.pixel_strides[dim] = image.strides.rbegin()[dim];
    sources.extent[dim] = narrow(image.shape.rbegin()[dim]);
  }
  return sources;
}

void add_windows(Sm90ExtendedParams& params, const Product& product) {
  const Contraction& problem = product.contraction;
  params.pixels.channels_per_batch = narrow(product.channels);
  for (int dim = 0; dim < product.windows(); ++dim) {
    const Slide& slide = product.windowed->slides[dim];
    params.pixels.extent[dim] = Divisor(slide.positions);
    params.pixels.stride[dim] = narrow(slide.stride);
    params.pixels.padding[dim] = narrow(slide.padding);
    params.out_pixel_strides[dim] = problem.out.strides.rbegin()[dim];
    if (problem.epilogue.addend) params.addend_pixel_strides[dim] = problem.epilogue.addend->strides.rbegin()[dim];
  }
}

void add_phases(Sm90ExtendedParams& params, const Product& product) {
  std::int64_t inner_taps = 1;
  for (std::size_t dim = 0; dim < product.phases.size(); inner_taps *= product.filter[dim++].size) {
    const std::vector<Phase>& phases = product.phases[dim];
    params.out_extent[dim] = narrow(product.contraction.out.shape.rbegin()[std::ptrdiff_t(dim)]);
    params.out_spacing[dim] = narrow(std::ssize(phases));
    params.phase_counts[dim] = Divisor(std::ssize(phases));
    params.tap_step[dim] = phases.front().taps > 1 ? narrow(phases.front().tap_step * inner_taps) : 0;
    std::ranges::transform(phases, params.phases[dim], [&](const Phase& phase) {
      return Sm90Phase{.count = narrow(phase.taps),
                       .taps = Divisor(phase.taps),
                       .first_tap = narrow(phase.first_tap * inner_taps),
                       .first_shift = phase.taps == 0 ? 0 : params.pixels.padding[dim] - narrow(phase.padding),
                       .first_pixel = narrow(phase.first_pixel)};
    });
  }
}

}  // namespace

RepackParams repack_params(const Product& product) {
  return {{repack_job(product.a), product.splits_f32 ? RepackJob{} : repack_job(product.b)}};
}

RepackJob split_job(const Product& product) { return product.splits_f32 ? repack_job(product.b, true) : RepackJob{}; }

Sm90Maps maps_of(const Product& product, const LaunchPlan& plan) {
  const Sm90Spec& spec = plan.spec;
  const Windowed* windowed = product.windowed ? &*product.windowed : nullptr;
  const bool of_b = spec.pass == Sm90Pass::weight;
  Sm90Maps maps{};
  maps.a = input_map(spec, product.a, of_b ? nullptr : windowed, plan.layout.a_rows, plan.choices.cluster_n);
  maps.b = input_map(spec, product.b, of_b ? windowed : nullptr, spec.tile_n, plan.choices.cluster_m);
  if (spec.box_stores())
    maps.out = tiled_map(plan.output.boxed, MapUse::exact, spec.chunk_columns(), 16, spec.chunk_bytes() % 64 == 0);
  return maps;
}

Sm90ExtendedParams params_of(const Product& product, const LaunchPlan& plan) {
  Sm90ExtendedParams params{};
  params.schedule = plan.schedule;
  params.depth = plan.depth;
  params.layout = plan.layout;
  params.staging = plan.staging;
  params.m = narrow(product.m);
  params.n = narrow(product.n);
  params.columns_per_batch = narrow(product.contraction.channels_per_batch);
  params.out_strides = plan.output.strides;
  params.addend_strides = plan.output.addend_strides;
  add_windows(params, product);
  add_phases(params, product);
  params.sources = sources_of(product);
  if (product.scaled) add_scales(params, product, plan);

  const int rows_at_once =
      std::max(plan.schedule.band_rows.value, std::min(plan.schedule.clusters, plan.capacity) / plan.tiles_n);
  params.prefetch_stride = plan.spec.packed ? plan.tiles_n : std::min(plan.tiles_m, rows_at_once);
  // A long prefetch would hold up the first real loads, so only blocks that share it out go far.
  params.prefetch_steps = product.b.source && product.prepared_bytes() == 0
                              ? 0
                              : params.prefetch_stride * (params.prefetch_stride >= 4 && !plan.spec.packed ? 16 : 2);
  return params;
}

Sm90ReduceParams reduce_params(const Product& product, const LaunchPlan& plan) {
  const Tensor& dw = product.contraction.out;
  Dims multiples = dw.strides;
  multiples[1] = dw.shape[1];
  Sm90ReduceParams params{};
  params.slices = Slices(product.slice_bytes() / 4, plan.choices.slices, Sm90ReduceParams::width);
  params.padded_channels = Divisor(product.partial_columns() / product.taps);
  params.channels = narrow(dw.shape[1]);
  params.whole_vectors =
      dw.strides[1] == 1 && vector_width(dw, Sm90ReduceParams::width, multiples) == Sm90ReduceParams::width;
  params.channel_stride = dw.strides[1];
  params.filter_stride = dw.strides[0];
  for (int dim = 0; dim < product.windows(); ++dim) {
    params.taps[dim] = Divisor(product.filter[dim].size);
    params.tap_strides[dim] = dw.strides.rbegin()[dim];
  }
  return params;
}

}  // namespace strop::cuda::sm90
