// The GEMM of experts, each of which has some of the rows.
#include "operations/gemm/factors.hpp"
#include "problem/epilogue.hpp"
#include "problem/fail.hpp"
#include "problem/scales.hpp"
#include "strop/names.hpp"

namespace strop::detail {
namespace {

void build_grouped_gemm(ProblemBuilder& problem) {
  const Description& given = problem.given();
  const auto [a, b, ends] = std::array{given.tensor("a"), given.tensor("b"), given.tensor("ends")};
  if (a.shape.size() != 2 || b.shape.size() != 3 || b.shape[0] == 0)
    reject("grouped_gemm: a has shape {} and b has {}, but they must be rows by k, and groups by k by n", a.shape,
           b.shape);
  check_factors(problem, a.shape[1], b.shape[1]);
  if (ends.dtype != DType::i32 || ends.shape != Dims{b.shape[0]}) {
    reject("grouped_gemm: ends is {} with shape {}, but must be i32 with a value for each of the {} groups",
           name_of(ends.dtype), ends.shape, b.shape[0]);
  }
  const std::optional<Tensor> rows = given.optional("rows");
  if (rows && (rows->shape.size() != 1 || (rows->dtype != DType::i32 && rows->dtype != DType::i64)))
    reject("grouped_gemm: rows is {} with shape {}, but must be a vector of i32 or i64", name_of(rows->dtype),
           rows->shape);
  const std::int64_t m = (rows ? *rows : a).shape[0];
  const std::int64_t n = b.shape[2];
  if (std::max(m, a.shape[0]) > 1 << 30)
    reject("grouped_gemm: it has {} rows, but the limit is 2^30", std::max(m, a.shape[0]));
  const bool gated = given.flag("gated");
  if (gated && n % 2 != 0) reject("grouped_gemm: b has {} columns, but a gated product takes them in pairs", n);
  const Tensor d = product_output(problem, {m, gated ? n / 2 : n}, true);

  problem.add("a", a);
  problem.add("b", b);
  problem.add("ends", ends);
  if (rows) problem.add("rows", *rows);
  add_scales(problem, "a", a.shape);
  add_scales(problem, "b", {b.shape[0], a.shape[1], n});
  problem.flag("packed", given.flag("packed"));
  add_activation(problem);
  problem.flag("gated", gated);
  problem.add("d", d);
}

/// No more experts are read than there are rows.
double grouped_gemm_bytes(const Problem& problem) {
  const auto groups = static_cast<double>(problem.tensor("b").shape[0]);
  const double idle = std::max(0.0, groups - static_cast<double>(problem.tensor("d").shape[0]));
  return operand_bytes(problem) - distinct_bytes(problem.tensor("b")) * idle / groups;
}

constexpr OperandSchema grouped_gemm_operands[] = {
    {.name = "a", .any_type = true},
    {.name = "b", .any_type = true, .preparable = true},
    {.name = "ends", .any_type = true, .domain = Domain::ends},
    {.name = "rows", .optional = true, .any_type = true, .domain = Domain::bounded},
    scale_operand("a_scale"),
    scale_operand("b_scale"),
    zero_operand("b_zero"),
    {.name = "d", .output = true, .any_type = true}};
constexpr AttributeSchema grouped_gemm_attributes[] = {{"activation", AttributeSchema::Kind::word},
                                                       {"gated", AttributeSchema::Kind::flag},
                                                       {"packed", AttributeSchema::Kind::flag},
                                                       {"a_block"},
                                                       {"b_block"},
                                                       {"to", AttributeSchema::Kind::word}};
constexpr ScalarSchema grouped_gemm_scalars[] = {{slope_scalar.name, slope_scalar.usual}};

}  // namespace

extern constexpr Schema grouped_gemm_schema{.name = "grouped_gemm",
                                            .node = "grouped_matmul",
                                            .operands = grouped_gemm_operands,
                                            .attributes = grouped_gemm_attributes,
                                            .scalars = grouped_gemm_scalars,
                                            .product = true,
                                            .build = build_grouped_gemm,
                                            .flops = product_flops,
                                            .least_bytes = grouped_gemm_bytes,
                                            .bounds = factor_bounds};

}  // namespace strop::detail
