#include "operations/list.hpp"

#include <array>

#include "problem/fail.hpp"
#include "problem/key.hpp"

namespace strop::detail {

// Each is defined in its folder.
extern const Schema conv_schema, conv_transpose_schema, conv_backward_data_schema, conv_backward_weight_schema,
    gemm_schema, merge_schema, pointwise_schema;

namespace {

template <class Known, class Name = std::identity>
void require_known(const Schema& schema, std::string_view part, std::string_view name, std::span<const Known> known,
                   Name name_in = {}) {
  if (std::ranges::count(known, name, name_in) != 0) return;
  std::vector<std::string_view> names(known.size());
  std::ranges::transform(known, names.begin(), name_in);
  reject("{}: {}.{:.100} is unknown{}{}", schema.name, part, name, names.empty() ? "" : "; there are ",
         fmt::join(names, ", "));
}

}  // namespace

std::span<const Schema* const> schemas() {
  static constexpr std::array all{
      &conv_schema, &conv_transpose_schema, &conv_backward_data_schema, &conv_backward_weight_schema,
      &gemm_schema, &merge_schema,          &pointwise_schema};
  return all;
}

const Schema& schema_named(std::string_view operation) {
  const auto found = std::ranges::find(schemas(), operation, &Schema::name);
  if (found == schemas().end()) fail(ErrorCode::unsupported, "there is no operation '{:.100}'", operation);
  return **found;
}

Problem make_problem(const Description& description) {
  const Schema& schema = schema_named(description.operation);
  for (const Operand& operand : description.operands)
    require_known(schema, "operands", operand.name, schema.operands, &OperandSchema::name);
  for (const Attribute& attribute : description.attributes)
    require_known(schema, "attributes", attribute.name, schema.attributes, &AttributeSchema::name);
  for (const auto& [name, value] : description.scalars) require_known(schema, "scalars", name, schema.scalars);
  return schema.make(description);
}

Problem problem_of_key(std::string_view key) {
  schema_named(key.substr(0, key.find(' ')));  // Another kind of key need not have this form.
  return make_problem(parse_key(key));
}

}  // namespace strop::detail
