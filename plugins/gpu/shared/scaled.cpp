#include "gpu/shared/scaled.hpp"

#include "gpu/shared/nest.hpp"

namespace strop::gpu {
namespace {

std::array<const Operand*, scaled_tensors> matrices_of(const plugin::ScaledGemm& gemm) {
  const auto or_null = [](const std::optional<Operand>& operand) { return operand ? &*operand : nullptr; };
  return {&gemm.a.values,        or_null(gemm.a.scale), or_null(gemm.a.zero),          &gemm.b.values,
          or_null(gemm.b.scale), or_null(gemm.b.zero),  or_null(gemm.epilogue.addend), &gemm.d};
}

/// Of the experts, only those that get a row.
double busy_batches(const plugin::ScaledGemm& gemm) {
  return real(gemm.batches()) * (gemm.ends ? 1 - std::exp(-0.7 * real(gemm.m()) / real(gemm.batches())) : 1);
}

ScaledParams params_of(const plugin::ScaledGemm& gemm, int tile_m, int tile_n) {
  ScaledParams params{};
  std::ranges::transform(matrices_of(gemm), params.matrices, [](const Operand* each) {
    return each != nullptr ? ScaledParams::Matrix{nullptr, each->strides.end()[-2], each->strides.back()}
                           : ScaledParams::Matrix{};
  });
  params.a_block = {gemm.a.line_block, gemm.a.depth_block, Divisor(gemm.a.depth_block)};
  params.b_block = {gemm.b.line_block, gemm.b.depth_block, Divisor(gemm.b.depth_block)};
  params.m = gemm.m(), params.n = gemm.n(), params.k = gemm.k();
  params.down = most_row_tiles(gemm, tile_m);
  params.across = ceil_div(gemm.n(), tile_n);
  params.tiles = (gemm.ends ? 1 : gemm.batches()) * params.down * params.across;
  params.batches = nest_of(matrices_of(gemm), 0, gemm.batch_rank());
  return params;
}

}  // namespace

Groups groups_of(const plugin::ScaledGemm& gemm, const Arguments& arguments) {
  if (!gemm.ends) return {};
  return {.ends = static_cast<const int*>(gemm.ends->address(arguments)),
          .rows = address_of(gemm.rows, arguments),
          .stride = gemm.ends->strides[0],
          .rows_stride = gemm.rows ? gemm.rows->strides[0] : 0,
          .count = narrow(gemm.batches()),
          .source_rows = narrow(gemm.a.lines())};
}

bool has_vectors(const Tensor& values, std::size_t after) {
  const int width = 16 / size_of(values.dtype);
  return vector_along(values, values.shape.size() - 1 - after, width) == width;
}

ScaledForm form_of(const plugin::ScaledGemm& gemm) {
  const auto factor = [](const plugin::Factor& of) {
    return FactorForm{of.values.dtype,       of.packed,
                      of.scale.has_value(),  of.zero.has_value(),
                      of.has_depth_blocks(), of.scale ? of.scale->dtype : f32};
  };
  ScaledForm form{.a = factor(gemm.a),
                  .b = factor(gemm.b),
                  .integers = gemm.is_integer(),
                  .writes_integers = gemm.d.dtype == DType::i32,
                  .grouped = gemm.ends.has_value(),
                  .gathers = gemm.rows.has_value(),
                  .indices = gemm.rows ? gemm.rows->dtype : DType::i32,
                  .epilogue = epilogue_spec(gemm.epilogue, gemm.d)};
  if (form.writes_integers) form.epilogue.out = f32;
  return form;
}

double expected_row_tiles(const plugin::ScaledGemm& gemm, int tile_rows) {
  if (!gemm.ends) return real(gemm.batches() * ceil_div(gemm.m(), tile_rows));
  return std::max(busy_batches(gemm), busy_batches(gemm) / 2 + real(gemm.m()) / tile_rows);
}

std::int64_t most_row_tiles(const plugin::ScaledGemm& gemm, int tile_rows) {
  return std::min(gemm.m(), ceil_div(gemm.m(), tile_rows) + (gemm.ends ? gemm.batches() : 0));
}

double tensor_bytes(const plugin::ScaledGemm& gemm) {
  const auto matrices = matrices_of(gemm);
  double bytes = 0;
  for (int index = 0; index < scaled_tensors; ++index) {
    const bool of_experts = gemm.ends && index >= scaled_b && index < scaled_addend;
    if (matrices[index] != nullptr)
      bytes += distinct_bytes(*matrices[index]) * (of_experts ? busy_batches(gemm) / real(gemm.batches()) : 1);
  }
  return bytes;
}

ScaledKernel::ScaledKernel(const Target& target, plugin::ScaledGemm gemm, const Shape& shape,
                           std::shared_ptr<const Module> module)
    : gemm_(std::move(gemm)),
      params_(params_of(gemm_, shape.tile_m, shape.tile_n)),
      launch_(std::move(module), target, shape.name, {blocks_for(params_.tiles), shape.threads, shape.shared_bytes}) {}

void ScaledKernel::run(const Arguments& arguments) const {
  ScaledParams params = params_;
  for (ScaledParams::Matrix* next = params.matrices; const Operand* each : matrices_of(gemm_))
    next++->data = each != nullptr ? each->address(arguments) : nullptr;
  params.groups = groups_of(gemm_, arguments);
  params.epilogue = epilogue_params(gemm_.epilogue, gemm_.d, arguments);
  launch_(params, arguments.stream);
}

}  // namespace strop::gpu
