#include "problem/dimensions.hpp"
#include "problem/epilogue.hpp"
#include "problem/fail.hpp"

namespace strop::detail {
namespace {

void build_pointwise(ProblemBuilder& problem) {
  const Description& given = problem.given();
  problem.scalar("alpha", problem.value_of("alpha"));
  if (given.has("variance")) problem.epsilon("epsilon");
  const bool activated = add_activation(problem);

  std::vector<Operand> operands;
  const auto take = [&](std::string_view name) { operands.push_back({std::string(name), given.tensor(name)}); };
  take("x");
  for (const char* name : {"scale", "variance", "bias"}) {
    if (given.has(name)) take(name);
  }
  bool integers = false;
  for (const auto& [name, tensor, output] : given.operands) {
    require_elementwise_type(problem.role(name), tensor.dtype);
    integers |= is_integer_type(tensor.dtype);
  }
  const bool has_formula = operands.size() > 1 || activated || problem.value_of("alpha") != 1;
  std::ranges::for_each(add_program(problem, integers), take);
  if (has_formula && problem.has_flag("integers"))
    reject("pointwise: with integers or booleans it takes no scale, variance, bias, alpha or activation");
  operands.push_back({"out", problem.output("out", broadcast_together("pointwise", operands))});
  require_distinct_elements(problem.role("out"), operands.back().tensor);
  join_dimensions(operands);
  for (auto& [name, tensor, output] : operands) problem.add(name, std::move(tensor));
}

double pointwise_flops(const Problem& problem) {
  return static_cast<double>(element_count(problem.tensor("out"))) * static_cast<double>(problem.operands().size() - 1);
}

constexpr auto pointwise_operands =
    with_program_operands({{.name = "x", .any_type = true, .may_be_output = true},
                           {.name = "scale", .fused = true},
                           {.name = "variance", .fused = true, .domain = Domain::positive},
                           {.name = "bias", .fused = true},
                           {.name = "out", .output = true, .any_type = true}},
                          true);
constexpr AttributeSchema pointwise_attributes[] = {
    activation_attribute, program_attribute, {"integers", AttributeSchema::Kind::flag, true, true}};
constexpr ScalarSchema pointwise_scalars[] = {{"alpha", 1}, {"epsilon", 1e-5F}, slope_scalar};

}  // namespace

extern constexpr Schema pointwise_schema{.name = "pointwise",
                                         .node = "",
                                         .operands = pointwise_operands,
                                         .attributes = pointwise_attributes,
                                         .scalars = pointwise_scalars,
                                         .build = build_pointwise,
                                         .flops = pointwise_flops};

}  // namespace strop::detail
