#include "problem/builder.hpp"
#include "problem/fail.hpp"
#include "strop/names.hpp"

namespace strop::detail {
namespace {

/// Adds the inputs `<name>1` and `<name>2`, and the output `<name>`.
void add_column(ProblemBuilder& problem, const std::string& name) {
  const Tensor first = problem.given().tensor(name + "1");
  const Tensor second = problem.given().tensor(name + "2");
  const Tensor out = problem.output(name, {first.dtype, {first.shape[0] + second.shape[0]}});
  for (const auto& [each, tensor] : {std::pair{name + "1", first}, {name + "2", second}, {name, out}}) {
    if (tensor.dtype != first.dtype)
      reject("merge: {} has type {}, but {}1 has {}", each, name_of(tensor.dtype), name, name_of(first.dtype));
    problem.add(each, tensor);
  }
}

void build_merge(ProblemBuilder& problem) {
  const Description& given = problem.given();
  for (const auto& [name, tensor, output] : given.operands) {
    if (tensor.shape.size() != 1) reject("merge: {} has shape {}, but must have one dimension", name, tensor.shape);
  }
  if (given.tensor("keys1").dtype == DType::boolean) reject("merge: keys1 has type bool, but keys must be numbers");
  if (is_fp8(given.tensor("keys1").dtype)) reject("merge: keys1 is in fp8, which only values can be");
  add_column(problem, "keys");
  if (given.has("values1") || given.has("values2") || given.has("values")) {
    for (const std::string side : {"1", "2"}) {
      const std::optional<Tensor> values = given.optional("values" + side);
      if (!values) reject("merge: values{} is missing, but both inputs need values", side);
      if (const Dims& keys = given.tensor("keys" + side).shape; values->shape != keys)
        reject("merge: values{0} has shape {1}, but keys{0} has {2}", side, values->shape, keys);
    }
    add_column(problem, "values");
  }
  problem.flag("descending", given.flag("descending"));
}

constexpr OperandSchema merge_operands[] = {
    {.name = "keys1", .any_type = true, .domain = Domain::sorted},
    {.name = "keys2", .any_type = true, .domain = Domain::sorted},
    {.name = "keys", .output = true, .any_type = true, .exact = true},
    {.name = "values1", .optional = true, .any_type = true, .domain = Domain::any_bits},
    {.name = "values2", .optional = true, .any_type = true, .domain = Domain::any_bits},
    {.name = "values", .output = true, .optional = true, .any_type = true, .exact = true}};
constexpr AttributeSchema merge_attributes[] = {{"descending", AttributeSchema::Kind::flag}};

}  // namespace

extern constexpr Schema merge_schema{
    .name = "merge", .operands = merge_operands, .attributes = merge_attributes, .build = build_merge};

}  // namespace strop::detail
