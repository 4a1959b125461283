// The GEMM, in its plain form and with scales or narrow types.
#include "operations/gemm/factors.hpp"
#include "problem/dimensions.hpp"
#include "problem/epilogue.hpp"
#include "problem/fail.hpp"
#include "problem/scales.hpp"
#include "strop/plugin/scaled_gemm.hpp"

namespace strop::detail {
namespace {

/// Adds a dimension of size 1 that has `after` dimensions behind it.
void insert_unit(Tensor& tensor, std::ptrdiff_t after) {
  tensor.shape.insert(tensor.shape.end() - after, 1);
  tensor.strides.insert(tensor.strides.end() - after, 0);
}

Dims batch_shape(const Tensor& a, const Tensor& b) {
  const auto batch_of = [](const Tensor& tensor) { return Dims(tensor.shape.begin(), tensor.shape.end() - 2); };
  if (std::optional<Dims> batch = common_shape(batch_of(a), batch_of(b))) return *std::move(batch);
  reject("gemm: the batch dimensions of a {} and b {} do not broadcast", a.shape, b.shape);
}

void build_gemm(ProblemBuilder& problem) {
  const Description& given = problem.given();
  Tensor a = given.tensor("a");
  Tensor b = given.tensor("b");
  if (a.shape.empty() || b.shape.empty()) {
    reject("gemm: a has shape {} and b has {}, but each needs at least one dimension", a.shape, b.shape);
  }
  const bool one_row = a.shape.size() == 1;
  const bool one_column = b.shape.size() == 1;
  if (one_row) insert_unit(a, 1);
  if (one_column) insert_unit(b, 0);
  const std::int64_t m = a.shape.end()[-2];
  const std::int64_t k = a.shape.back();
  const std::int64_t n = b.shape.back();
  const std::int64_t b_rows = b.shape.end()[-2];
  check_factors(problem, k, b_rows);

  const Dims batch = batch_shape(a, b);
  const auto batched = [&batch](std::initializer_list<std::int64_t> matrix) {
    Dims shape = batch;
    shape.insert(shape.end(), matrix);
    return shape;
  };
  Dims shape = batch;
  if (!one_row) shape.push_back(m);
  const bool gated = given.flag("gated");
  if (gated && (n % 2 != 0 || given.has("c") || !given.word("program").empty()))
    reject("gemm: a gated product needs an even number of columns, and takes no c and no program");
  if (!one_column) shape.push_back(gated ? n / 2 : n);
  const float beta = given.scalar("beta").value_or(given.has("c") ? 1 : 0);
  const bool bare = beta == 0 && !given.has("bias") && problem.value_of("alpha") == 1;
  const Tensor d = product_output(problem, std::move(shape), bare);
  const auto as_matrix = [&](Role role, Tensor tensor) {
    tensor = broadcast(role, std::move(tensor), d.shape);
    if (one_column) insert_unit(tensor, 0);
    if (one_row) insert_unit(tensor, 1);
    return tensor;
  };
  Tensor c = as_matrix(problem.role("c"), given.optional("c").value_or(d));

  problem.add("a", broadcast(problem.role("a"), std::move(a), batched({m, k})));
  problem.add("b", broadcast(problem.role("b"), std::move(b), batched({b_rows, n})));
  if (beta != 0) problem.add("c", validated(problem.role("c"), std::move(c)));
  add_channel_vector(problem, "bias", n, is_compute_type(d.dtype) ? d.dtype : f32);
  add_scales(problem, "a", batched({m, k}));
  add_scales(problem, "b", batched({k, n}));
  problem.flag("packed", given.flag("packed"));
  if (d.dtype != DType::i32) problem.scalar("alpha", problem.value_of("alpha"));
  if (beta != 0) problem.scalar("beta", beta);
  add_activation(problem);
  problem.flag("gated", gated);
  if (problem.schema().wider == "scaled_gemm") problem.tf32();
  add_epilogue_program(problem, n, beta != 0, as_matrix);
  problem.add("d", as_matrix(problem.role("d"), d));
  if (!given.has("d_scale")) return;
  if (one_row || one_column) reject("gemm: with d_scale, a and b need two dimensions");
  add_output_scale(problem, "d_scale", batched({m, blocks_in(d.shape.back(), plugin::ScaledGemm::output_block)}));
}

bool is_scaled(const Description& given) {
  const auto is_new = [](const Operand& each) {
    return each.name.ends_with("_scale") || each.name.ends_with("_zero") || is_byte_type(each.tensor.dtype);
  };
  const auto of_scales = [](const Attribute& each) { return each.name == "packed" || each.name.ends_with("_block"); };
  return std::ranges::any_of(given.operands, is_new) || std::ranges::any_of(given.attributes, of_scales) ||
         given.has("d_scale");
}

bool gemm_has_layout(const Problem& problem, std::string_view layout) {
  const auto stored = [](const Tensor& tensor, char letter) {
    const auto last = static_cast<std::int64_t>(tensor.shape.size()) - 1;
    return (letter == 'n' && has_order(tensor, {last - 1, last})) ||
           (letter == 't' && has_order(tensor, {last, last - 1}));
  };
  return layout.size() == 2 && stored(problem.tensor("a"), layout[0]) && stored(problem.tensor("b"), layout[1]);
}

std::optional<std::size_t> after_columns(const Description& given) {
  return given.tensor("b").shape.size() > 1 ? std::optional<std::size_t>(0) : std::nullopt;
}

constexpr auto gemm_operands = with_program_operands({{"a"},
                                                      {.name = "b", .preparable = true},
                                                      {.name = "c", .fused = true, .may_be_output = true},
                                                      {.name = "bias", .fused = true},
                                                      {.name = "d", .output = true}});
/// `gated`: the columns of b and of the bias come in pairs, and each pair gives `activation(first) * second`.
constexpr AttributeSchema gemm_attributes[] = {
    activation_attribute, {"gated", AttributeSchema::Kind::flag, true, true}, tf32_attribute, program_attribute};
constexpr ScalarSchema gemm_scalars[] = {{"alpha", 1, true}, {"beta", 0, true}, slope_scalar};
constexpr LayoutSchema gemm_layouts[] = {{"nn", 2}, {"nt", 2}, {"tn", 2}, {"tt", 2}};

constexpr auto scaled_gemm_operands =
    with_program_operands({{.name = "a", .any_type = true, .may_be_quantised = true},
                           {.name = "b", .any_type = true, .may_be_quantised = true, .preparable = true},
                           {.name = "c", .fused = true, .may_be_output = true},
                           {.name = "bias", .fused = true},
                           scale_operand("a_scale"),
                           scale_operand("b_scale"),
                           zero_operand("a_zero"),
                           zero_operand("b_zero"),
                           {.name = "d", .output = true, .any_type = true, .may_be_quantised = true},
                           {.name = "d_scale", .output = true, .fused = true, .extension = true}});
constexpr AttributeSchema scaled_gemm_attributes[] = {activation_attribute,
                                                      {"gated", AttributeSchema::Kind::flag, true, true},
                                                      tf32_attribute,
                                                      program_attribute,
                                                      {"packed", AttributeSchema::Kind::flag},
                                                      {"a_block"},
                                                      {"b_block"},
                                                      {"to", AttributeSchema::Kind::word}};

}  // namespace

extern constexpr Schema gemm_schema{.name = "gemm",
                                    .node = "matmul",
                                    .operands = gemm_operands,
                                    .attributes = gemm_attributes,
                                    .scalars = gemm_scalars,
                                    .layouts = gemm_layouts,
                                    .product = true,
                                    .wider = "scaled_gemm",
                                    .needs_wider = is_scaled,
                                    .build = build_gemm,
                                    .flops = product_flops,
                                    .has_layout = gemm_has_layout,
                                    .dimensions = [](const Problem&) { return 2; },
                                    .after_channels = after_columns};

extern constexpr Schema scaled_gemm_schema{.name = "scaled_gemm",
                                           .node = "scaled_matmul",
                                           .operands = scaled_gemm_operands,
                                           .attributes = scaled_gemm_attributes,
                                           .scalars = gemm_scalars,
                                           .layouts = gemm_layouts,
                                           .product = true,
                                           .build = build_gemm,
                                           .flops = product_flops,
                                           .bounds = factor_bounds,
                                           .has_layout = gemm_has_layout,
                                           .dimensions = [](const Problem&) { return 2; },
                                           .after_channels = after_columns};

}  // namespace strop::detail
