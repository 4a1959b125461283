#include "cuda/sm90_gemm/scaled.hpp"

#include <numeric>

#include "gpu/shared/scaled.hpp"

namespace strop::cuda::sm90 {
namespace {

using plugin::Factor;

constexpr int longest_block = 128;

/// The factors in the kernel's order.
std::pair<const Factor&, const Factor&> factors_of(const Product& product) {
  const plugin::ScaledGemm& gemm = *product.scaled;
  return {product.swapped ? gemm.b : gemm.a, product.swapped ? gemm.a : gemm.b};
}

bool has_instruction(const Factor& a, const Factor& b) {
  const auto [first, second] = std::pair(a.values.dtype, b.values.dtype);
  if (b.packed) return size_of(first) == 2;
  return is_real(first) ? (is_fp8(first) && is_fp8(second)) || (size_of(first) == 2 && first == second)
                        : second == DType::i8;
}

/// Its offsets fit 31 bits, and it has one stride from batch to batch.
bool is_reachable(const std::optional<Operand>& values) {
  if (!values) return true;
  const auto& [shape, strides] = std::tie(values->shape, values->strides);
  i64 last = 0;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) last += (shape[dim] - 1) * strides[dim];
  return std::ranges::min(strides) >= 0 && last < 1 << 28 &&
         (shape.size() <= 3 || std::all_of(strides.begin(), strides.end() - 2, std::logical_not()));
}

Sm90Scales scales_of(const std::optional<Operand>& values, const Factor& factor, std::int64_t depth, int block_k) {
  if (!values) return {};
  const Dims& strides = values->strides;
  const int block = std::max(block_k, 1);
  return {.data = nullptr,
          .batch_stride = strides.size() > 2 ? narrow(strides[0]) : 0,
          .line_stride = narrow(strides.end()[-2]),
          .depth_stride = narrow(strides.back()),
          .lines = Divisor(factor.line_block),
          .blocks = Divisor(factor.depth_block / block),
          .last_line = narrow(factor.lines() - 1),
          .last_block = narrow((depth - 1) / block)};
}

}  // namespace

std::string refusal_of_scaled(const plugin::ScaledGemm& gemm) {
  const auto& [a, b] = std::tie(gemm.a, gemm.b);
  if (!has_instruction(a, b))
    return "needs a and b both in fp8, f16 or bf16; or b in i8 with a in 8 bits; or b packed with a in 16";
  if (a.zero || (b.zero && !b.packed)) return "takes a zero point only for a packed b";
  if (!is_reachable(a.scale) || !is_reachable(b.scale) || !is_reachable(b.zero) || !is_reachable(gemm.d_scale))
    return "needs scales of less than 1 GiB, with forward strides and one batch dimension";
  if (gemm.ends && gemm.batches() > Sm90Spec::most_groups)
    return fmt::format("takes at most {} groups, got {}", Sm90Spec::most_groups, gemm.batches());
  if (gemm.ends && gemm.a.lines() == 0) return "needs a problem that is not empty";
  if (b.packed) {
    if (gemm.ends || gemm.epilogue.gated || is_byte_type(gemm.d.dtype))
      return "takes a packed b with no groups, no gate and no output in 8 bits";
    return b.scale && !a.has_depth_blocks() && (!b.has_depth_blocks() || b.depth_block % 32 == 0)
               ? ""
               : "needs a packed b with scales for multiples of 32 values, and none along the depth of a";
  }
  for (const Factor* each : {&a, &b}) {
    if (each->has_depth_blocks() && (each->bits() != 8 || each->depth_block % longest_block != 0))
      return "needs scales along the depth for multiples of 128 values of 8 bits";
  }
  if (b.has_depth_blocks() && b.scale->strides.end()[-2] != 0 && b.line_block % Sm90Spec::scaled_columns != 0)
    return "needs the scales along the depth of b for multiples of 128 columns";
  return gemm.is_integer() && !gemm.fits_i32() ? "needs sums that fit 32 bits" : "";
}

void add_scales(Sm90Spec& spec, const Product& product) {
  const plugin::ScaledGemm& gemm = *product.scaled;
  const auto [a, b] = factors_of(product);
  const auto form_of = [](const Factor& of) {
    return of.scale ? Sm90Scale{true, of.has_depth_blocks() || of.packed, of.scale->dtype} : Sm90Scale{};
  };
  spec.input = (a.packed ? b : a).values.dtype;
  spec.b_input = b.values.dtype;
  spec.packed = a.packed;
  spec.has_zeros = a.zero.has_value();
  spec.a_scale = form_of(a);
  spec.b_scale = form_of(b);
  if (is_fp8(spec.input) || spec.a_scale.deep || spec.b_scale.deep)
    spec.block_k = a.has_depth_blocks() ? narrow(std::gcd(a.depth_block, longest_block)) : longest_block;
  spec.writes_integers = gemm.d.dtype == DType::i32;
  spec.writes_scales = gemm.d_scale.has_value();
  spec.grouped = gemm.ends.has_value();
  spec.gathers = gemm.rows.has_value();
  if (gemm.rows) spec.indices = gemm.rows->dtype;
}

void add_scales(Sm90ScaledParams& params, const Product& product, const LaunchPlan& plan) {
  const plugin::ScaledGemm& gemm = *product.scaled;
  const auto [a, b] = factors_of(product);
  params.a_scale = scales_of(a.scale, a, gemm.k(), plan.spec.block_k);
  params.b_scale = scales_of(b.scale, b, gemm.k(), plan.spec.block_k);
  params.zeros = scales_of(a.zero, a, gemm.k(), plan.spec.block_k);
  if (gemm.d_scale) {
    const Dims& strides = gemm.d_scale->strides;
    params.out_scale_strides = {strides.end()[-2], strides.back(), strides.size() > 2 ? strides[0] : 0, 0};
  }
  params.across = Divisor(plan.tiles_n);
  params.listing = plan.listing;
  params.gathered_pitch = narrow(a.values.strides.end()[-2] * size_of(a.values.dtype));
  params.gathered_bytes = narrow(gemm.k() * size_of(a.values.dtype));
}

void bind_scales(Sm90ScaledParams& params, const Product& product, const Arguments& arguments) {
  const plugin::ScaledGemm& gemm = *product.scaled;
  const auto [a, b] = factors_of(product);
  params.a_scale.data = address_of(a.scale, arguments);
  params.b_scale.data = address_of(b.scale, arguments);
  params.zeros.data = address_of(a.zero, arguments);
  params.out_scales = static_cast<float*>(address_of(gemm.d_scale, arguments));
  params.groups = groups_of(gemm, arguments);
  params.gathered = static_cast<const char*>(a.values.address(arguments));
}

bool suits_scaled(const Sm90Spec& spec, const Choices& choices) {
  const int spans = spec.tile_n / std::gcd(spec.tile_n, Sm90Spec::scaled_columns);
  const int most_kept = (spec.consumers == 3 ? 160 : 232) - (spec.gathers ? 36 : 28);
  if (spec.block_k != 0 && (spec.pingpong || spec.kept_registers() > most_kept || (spec.b_scale.deep && spans > 8)))
    return false;
  if (spec.writes_scales && (spec.split || spec.out_columns() % Sm90Spec::scaled_columns != 0)) return false;
  if (spec.gathers && (choices.cluster() > 1 || spec.row_bytes() != 128 || spec.consumers == 3)) return false;
  return !choices.resident && spec.spared == 0 && (!spec.grouped || (choices.cluster_m == 1 && !spec.split));
}

}  // namespace strop::cuda::sm90
