#include "formats/schema_row.hpp"

#include <map>

#include "operations/list.hpp"
#include "problem/problem_data.hpp"

namespace strop::formats {

using detail::OperandSchema;

std::span<const std::string_view> schema_columns() {
  static const std::vector<std::string_view> columns = [] {
    std::vector<std::string_view> all;
    for (const detail::Schema* schema : detail::schemas()) {
      if (!has_schema_row(*schema)) continue;
      for (const OperandSchema& operand : schema->operands) {
        if (operand.optional) all.push_back(operand.name);
        for (const char& size : operand.sizes) all.emplace_back(&size, 1);
      }
      for (const detail::ScalarSchema& scalar : schema->scalars) all.push_back(scalar.name);
    }
    return all;
  }();
  return columns;
}

Problem read_schema_row(const detail::Schema& schema, Cells& cells) {
  const DType dtype = cells.dtype("dtype", f32);
  const DType out_dtype = cells.dtype("out_dtype", dtype);
  detail::Description description{std::string(schema.name)};
  std::map<char, std::int64_t> sizes;
  for (const OperandSchema& operand : schema.operands) {
    if (operand.fused || (operand.optional && !cells.flag(operand.name, false))) continue;
    Tensor tensor{dtype};
    for (const char& size : operand.sizes) {
      if (!sizes.contains(size)) sizes[size] = cells.integer({&size, 1});
      tensor.shape.push_back(sizes[size]);
    }
    if (operand.output) {
      description.usual.emplace_back(operand.name);
    } else {
      description.operands.push_back({std::string(operand.name), std::move(tensor)});
    }
  }
  for (const auto& [name, usual, fused] : schema.scalars) {
    if (!fused) description.scalars.emplace_back(name, cells.real(name, parse_real(name, fmt::to_string(usual))));
  }
  complete(description);
  std::ranges::find(description.operands, schema.main_output(), &Operand::name)->tensor.dtype = out_dtype;
  return complete(description);
}

// Where a tensor has more dimensions than its row, the first size stands for those too.
void describe_schema_row(const Problem& problem, Cells& cells) {
  for (const auto& [name, tensor, output] : problem.operands()) {
    const OperandSchema& operand = *problem.data().schema->operand(name);
    if (operand.optional) cells.add(name, 1);
    Dims shape = tensor.shape;
    for (std::size_t at = operand.sizes.size(); at-- > 0; shape.pop_back()) {
      const std::string_view column = operand.sizes.substr(at, 1);
      if (!cells.has(column)) cells.add(column, at == 0 ? element_count({f32, shape}) : shape.back());
    }
  }
  for (const auto& [name, value] : problem.scalars()) cells.add(name, fmt::to_string(static_cast<float>(value)));
}

}  // namespace strop::formats
