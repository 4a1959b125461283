#include "problem/builder.hpp"
#include "problem/dimensions.hpp"
#include "problem/fail.hpp"

namespace strop::detail {
namespace {

Tensor rows_of(Tensor tensor) {
  canonicalize(tensor);
  tensor.shape.pop_back();
  tensor.strides.pop_back();
  return tensor;
}

Tensor with_columns_of(const Tensor& whole, Tensor rows) {
  rows.shape.push_back(whole.shape.back());
  rows.strides.push_back(whole.strides.back());
  return rows;
}

void build_rms_norm(ProblemBuilder& problem) {
  const Description& given = problem.given();
  const Tensor x = given.tensor("x");
  if (x.shape.empty()) reject("rms_norm: x has shape [], but needs at least one dimension");
  const Tensor y = problem.output("y", {x.dtype, x.shape});
  require_distinct_elements(problem.role("y"), y);

  const bool second_output = given.has("inverse_deviation");
  std::vector<Operand> rows{{"x", rows_of(x)}};
  if (second_output)
    rows.push_back({"inverse_deviation", problem.output("inverse_deviation", {f32, rows[0].tensor.shape})});
  rows.push_back({"y", rows_of(y)});
  join_dimensions(rows);

  problem.add("x", with_columns_of(x, rows.front().tensor));
  if (given.has("weight"))
    problem.add("weight", broadcast(problem.role("weight"), given.tensor("weight"), {x.shape.back()}));
  problem.add("y", with_columns_of(y, rows.back().tensor));
  if (second_output) problem.add("inverse_deviation", rows[1].tensor);
  problem.epsilon("eps");
}

constexpr OperandSchema rms_norm_operands[] = {
    {.name = "x", .may_be_output = true, .sizes = "mn"},
    {.name = "weight", .optional = true, .sizes = "n"},
    {.name = "y", .output = true},
    {.name = "inverse_deviation", .output = true, .optional = true, .extension = true}};
constexpr ScalarSchema rms_norm_scalars[] = {{"eps", 1e-6F}};

}  // namespace

extern constexpr Schema rms_norm_schema{
    .name = "rms_norm",
    .operands = rms_norm_operands,
    .scalars = rms_norm_scalars,
    .build = build_rms_norm,
    .flops = [](const Problem& problem) { return 4.0 * static_cast<double>(element_count(problem.tensor("x"))); }};

}  // namespace strop::detail
