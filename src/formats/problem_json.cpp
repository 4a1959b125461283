#include "formats/problem_json.hpp"

#include "formats/cells.hpp"
#include "operations/list.hpp"
#include "problem/fail.hpp"
#include "strop/names.hpp"

namespace strop::formats {
namespace {

using detail::AttributeSchema;

std::int64_t whole_number(const JsonNode& node) { return parse_integer(node.place(), Config::to_string(node.value())); }

Dims whole_numbers(const JsonNode& node) {
  const auto number = [](const Json& item) { return item.get<std::int64_t>(); };
  const auto is_small = [&](const Json& item) { return item.is_number_unsigned() && number(item) >= 0; };
  Dims values;
  if (const auto* list = node.json().get_ptr<const Json::array_t*>();
      list != nullptr && std::ranges::all_of(*list, is_small)) {
    values.resize(list->size());
    std::ranges::transform(*list, values.begin(), number);
    return values;
  }
  for (const JsonNode& item : node.items()) values.push_back(whole_number(item));
  return values;
}

/// One that the operand cannot have is `unsupported`.
DType read_dtype(const JsonNode& node, const detail::OperandSchema* operand) {
  const std::string name = node.text();
  if (const std::optional<DType> own = parse_dtype(name); own && is_compute_type(*own)) return *own;
  Cells type;
  type.add("dtype", name);
  if (!type.has("dtype")) node.refuse("a type");
  const std::optional<DType> dtype = operand != nullptr && operand->may_be_quantised
                                         ? type.gemm_dtype("dtype", f32, true)
                                     : operand != nullptr && operand->any_type ? type.any_dtype("dtype")
                                                                               : type.dtype("dtype", f32);
  if (!dtype) node.refuse("a type");
  return *dtype;
}

Tensor read_tensor(const JsonNode& node, const detail::OperandSchema* operand) {
  node.allow({"dtype", "shape", "strides", "alignment", "constant"});
  const DType dtype = read_dtype(node.required("dtype"), operand);
  const JsonNode given = node["alignment"];
  const std::int64_t alignment = given ? whole_number(given) : full_alignment;
  if (alignment < 1 || alignment > 1 << 30) given.refuse("a power of two");
  return {dtype, whole_numbers(node.required("shape")), whole_numbers(node["strides"]), static_cast<int>(alignment),
          node["constant"].flag()};
}

/// One that the schema lacks is left empty, for `make_problem` to refuse.
Attribute read_attribute(const detail::Schema& schema, const std::string& name, const JsonNode& node) {
  const AttributeSchema* known = schema.attribute(name);
  if (known == nullptr) return {name};
  if (known->kind == AttributeSchema::Kind::word) return {name, {}, lower_case(node.text())};
  return {name, known->kind == AttributeSchema::Kind::flag ? Dims{node.flag() ? 1 : 0} : whole_numbers(node)};
}

double read_scalar(const JsonNode& node) {
  const double value =
      node.json().is_number_float() ? *node.number() : parse_real(node.place(), Config::to_string(node.value()));
  if (std::abs(value) > std::numeric_limits<float>::max()) node.refuse("within the range of f32");
  return value;
}

}  // namespace

Problem read_problem(const JsonNode& node) {
  detail::Description description{lower_case(node.required("op").text())};
  const detail::Schema& named = detail::schema_named(description.operation);
  const detail::Schema& schema = named.wider.empty() ? named : detail::schema_named(named.wider);
  for (const auto& [name, member] : node.required("operands").members()) {
    if (member) description.operands.push_back({name, read_tensor(member, schema.operand(name))});
  }
  for (const auto& [name, member] : node["attributes"].members()) {
    if (member) description.attributes.push_back(read_attribute(schema, name, member));
  }
  for (const auto& [name, member] : node["scalars"].members())
    description.scalars.emplace_back(name, read_scalar(member));
  return detail::make_problem(std::move(description));
}

}  // namespace strop::formats
