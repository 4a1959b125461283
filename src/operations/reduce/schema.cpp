// In a problem, x has the dimensions of y and then those that are reduced, each part joined as far as it can be.
#include <numeric>

#include "problem/builder.hpp"
#include "problem/dimensions.hpp"
#include "problem/fail.hpp"
#include "strop/plugin/reduce.hpp"

namespace strop::detail {
namespace {

/// Gives the axes of the problem's x that are reduced.
Dims add_reduced(ProblemBuilder& problem, AxisSet axes, DType result, bool needs_terms) {
  const Description& given = problem.given();
  const Tensor x = given.tensor("x");
  const bool keeps = given.flag("keep_dims");
  Dims shape = x.shape;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) shape[dim] = (axes & only_axis(dim)) != 0 ? 1 : shape[dim];
  Tensor usual = packed_in_order_of(x, shape);
  usual.dtype = result;
  const Tensor y = problem.output("y", keeps ? usual : dimensions_of(usual, ~axes));
  require_distinct_elements(problem.role("y"), y);

  std::vector<Operand> kept{{"x", dimensions_of(x, ~axes)}, {"y", keeps ? dimensions_of(y, ~axes) : y}};
  std::vector<Operand> terms{{"x", dimensions_of(x, axes)}};
  if (needs_terms && element_count(terms[0].tensor) == 0)
    reject("{}: x has shape {}, so there is no value to choose", given.operation, x.shape);
  join_dimensions(kept);
  join_dimensions(terms);
  problem.add("x", validated(problem.role("x"), followed_by(kept[0].tensor, terms[0].tensor)));
  problem.add("y", kept[1].tensor);
  Dims reduced(terms[0].tensor.shape.size());
  std::iota(reduced.begin(), reduced.end(), std::ssize(kept[0].tensor.shape));
  return reduced;
}

void build_reduce(ProblemBuilder& problem) {
  const Tensor x = problem.given().tensor("x");
  const Dims given = problem.given().integers("axes");
  AxisSet axes = given.empty() ? ~AxisSet{} : 0;
  for (const std::int64_t axis : given) {
    const AxisSet own = only_axis(axis_in(problem.role("x"), x.shape, axis));
    if ((std::exchange(axes, axes | own) & own) != 0) reject("reduce: axes is {}, which names an axis twice", given);
  }
  const std::string_view function = problem.choice("function", plugin::reduction_names);
  problem.attribute("axes", add_reduced(problem, axes, x.dtype, function == "min" || function == "max"));
}

void build_argmax(ProblemBuilder& problem) {
  const Description& given = problem.given();
  const std::size_t axis = axis_in(problem.role("x"), given.tensor("x").shape, given.integer("axis", -1));
  add_reduced(problem, only_axis(axis), DType::i64, true);
  if (const DType dtype = given.tensor("y").dtype; dtype != DType::i64)
    reject("argmax: y has type {}, but must be i64", name_of(dtype));
}

double count_of_x(const Problem& problem) { return static_cast<double>(element_count(problem.tensor("x"))); }

constexpr OperandSchema reduce_operands[] = {{.name = "x", .sizes = "mn"}, {.name = "y", .output = true}};
constexpr OperandSchema argmax_operands[] = {{.name = "x", .sizes = "mn"},
                                             {.name = "y", .output = true, .any_type = true, .exact = true}};
constexpr AttributeSchema keep_attribute{"keep_dims", AttributeSchema::Kind::flag};
constexpr AttributeSchema reduce_attributes[] = {{"function", AttributeSchema::Kind::word}, {"axes"}, keep_attribute};
constexpr AttributeSchema argmax_attributes[] = {{"axis", AttributeSchema::Kind::integer}, keep_attribute};

}  // namespace

extern constexpr Schema reduce_schema{.name = "reduce",
                                      .operands = reduce_operands,
                                      .attributes = reduce_attributes,
                                      .build = build_reduce,
                                      .flops = count_of_x};
extern constexpr Schema argmax_schema{.name = "argmax",
                                      .operands = argmax_operands,
                                      .attributes = argmax_attributes,
                                      .build = build_argmax,
                                      .flops = count_of_x};

}  // namespace strop::detail
