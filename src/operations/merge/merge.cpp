#include "strop/merge.hpp"

#include <array>

#include "problem/fail.hpp"
#include "problem/layout.hpp"
#include "problem/operation.hpp"
#include "strop/names.hpp"

namespace strop {
namespace {

using namespace detail;

Tensor merge_array(std::string_view name, const Tensor& given) {
  if (given.shape.size() != 1) reject("merge: {} has shape {}, but must have one dimension", name, given.shape);
  return validated_of_any_type({"merge", name}, given);
}

/// Adds the inputs `<name>1` and `<name>2`, and the output `<name>`.
void add_column(ProblemBuilder& problem, const std::string& name, const Tensor& first, const Tensor& second,
                const std::optional<Tensor>& given) {
  problem.input(name + "1", merge_array(name + "1", first));
  problem.input(name + "2", merge_array(name + "2", second));
  const Dims shape{first.shape[0] + second.shape[0]};
  const Tensor out = merge_array(name, given.value_or(Tensor{first.dtype, shape}));
  for (const auto& [other, dtype] : {std::pair{name + "2", second.dtype}, {name, out.dtype}}) {
    if (dtype != first.dtype)
      reject("merge: {} has type {}, but {}1 has {}", other, name_of(dtype), name, name_of(first.dtype));
  }
  if (out.shape != shape) reject("merge: {} has shape {}, but the inputs give {}", name, out.shape, shape);
  problem.output(name, out);
}

Problem make_merge(const Description& given) {
  return Merge{given.tensor("keys1"),  given.tensor("keys2"),    given.optional("values1"), given.optional("values2"),
               given.optional("keys"), given.optional("values"), given.flag("descending")};
}

constexpr auto merge_operands = std::to_array<OperandSchema>(
    {{"keys1", Domain::sorted}, {"keys2", Domain::sorted}, {"keys"}, {"values1"}, {"values2"}, {"values"}});
constexpr auto merge_attributes = std::to_array<AttributeSchema>({{"descending", AttributeSchema::Kind::flag}});

}  // namespace

namespace detail {

extern constexpr Schema merge_schema{
    .name = "merge", .operands = merge_operands, .attributes = merge_attributes, .exact = true, .make = make_merge};

}  // namespace detail

Merge::operator Problem() const {
  ProblemBuilder problem(merge_schema);
  add_column(problem, "keys", keys1, keys2, keys);
  if (values1 || values2 || values) {
    if (!values1 || !values2) reject("merge: values{} is missing, but both inputs need values", values1 ? 2 : 1);
    const auto require_one_each = [](int side, const Tensor& its_values, const Tensor& its_keys) {
      if (its_values.shape == its_keys.shape) return;
      reject("merge: values{0} has shape {1}, but keys{0} has {2}", side, its_values.shape, its_keys.shape);
    };
    require_one_each(1, *values1, keys1);
    require_one_each(2, *values2, keys2);
    add_column(problem, "values", *values1, *values2, values);
  }
  problem.flag("descending", descending);
  return problem.finish();
}

}  // namespace strop
