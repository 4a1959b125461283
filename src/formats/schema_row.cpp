#include "formats/schema_row.hpp"

#include <map>
#include <sstream>

#include "formats/attention_row.hpp"
#include "formats/row.hpp"
#include "formats/shared_columns.hpp"
#include "operations/list.hpp"
#include "problem/fail.hpp"
#include "problem/problem_data.hpp"
#include "strop/names.hpp"

namespace strop::formats {
namespace {

using detail::AttributeSchema;
using detail::OperandSchema;

/// The bias is in the column `epilogue`.
bool has_flag(const OperandSchema& operand) {
  return (operand.optional || (operand.fused && !operand.sizes.empty())) && operand.name != "bias";
}

bool has_epilogue(const detail::Schema& schema) { return schema.operand("bias") != nullptr; }

std::string_view column_of(std::string_view attribute) {
  return attribute == "padding" ? "pad" : attribute == "padding_after" ? "pad_after" : attribute;
}

/// A list reads `3x5`.
Attribute read_attribute(const AttributeSchema& known, Cells& cells) {
  const std::string_view column = column_of(known.name);
  Attribute attribute{std::string(known.name)};
  if (known.kind == AttributeSchema::Kind::flag) {
    attribute.values = {cells.flag(column, false) ? 1 : 0};
  } else if (known.kind == AttributeSchema::Kind::word) {
    attribute.text = cells.word(column, "");
  } else {
    std::istringstream list(cells.word(column, ""));
    for (std::string item; std::getline(list, item, 'x');)
      attribute.values.push_back(parse_integer(column, item, true));
  }
  return attribute;
}

}  // namespace

std::span<const std::string_view> schema_columns() {
  static const std::vector<std::string_view> columns = [] {
    std::vector<std::string_view> all(attention_columns.begin(), attention_columns.end());
    for (const detail::Schema* schema : detail::schemas()) {
      if (!has_schema_row(*schema)) continue;
      for (const OperandSchema& operand : schema->operands) {
        if (has_flag(operand)) all.push_back(operand.name);
        for (const char& size : operand.sizes) all.emplace_back(&size, 1);
      }
      for (const AttributeSchema& attribute : schema->attributes) {
        if (!attribute.fused) all.push_back(column_of(attribute.name));
      }
      for (const detail::ScalarSchema& scalar : schema->scalars) {
        if (!scalar.fused) all.push_back(scalar.name);
      }
    }
    std::ranges::sort(all);
    all.erase(std::unique(all.begin(), all.end()), all.end());
    std::erase_if(all, [](std::string_view column) { return std::ranges::count(known_columns(), column) != 0; });
    return all;
  }();
  return columns;
}

void excuse_schema_columns(Cells& cells) {
  for (const std::string_view column : schema_columns()) cells.take(column);
}

Problem read_schema_row(const detail::Schema& schema, Cells& cells) {
  const DType dtype = cells.dtype("dtype", f32);
  const bool own_type = schema.operand(schema.main_output())->any_type;
  const DType out_dtype = own_type ? dtype : cells.dtype("out_dtype", dtype);
  const Epilogue epilogue = has_epilogue(schema) ? read_epilogue(cells) : Epilogue{};
  if (epilogue.residual) detail::reject("epilogue has add, but {} takes residual=1, which it adds first", schema.name);
  detail::Description description{std::string(schema.name)};
  if (epilogue.activation != Activation::none)
    description.attributes.push_back({"activation", {}, std::string(name_of(epilogue.activation))});

  std::map<char, std::int64_t> sizes;
  for (const OperandSchema& operand : schema.operands) {
    const bool wanted = has_flag(operand) ? cells.flag(operand.name, false) : operand.name == "bias" && epilogue.bias;
    if (!operand.required() && !wanted) continue;
    if (operand.output) {
      description.usual.emplace_back(operand.name);
      continue;
    }
    Tensor tensor{dtype};
    if (!description.operands.empty() && operand.sizes == schema.operands.front().sizes) {
      tensor = description.operands.front().tensor;
    } else if (operand.sizes == detail::image_sizes) {
      const std::string layout = read_image_layout(cells);
      tensor = packed_image(layout, dtype, read_image_shape(cells, layout));
      sizes['c'] = tensor.shape[1];
    } else {
      for (const char& size : operand.sizes) {
        if (!sizes.contains(size)) sizes[size] = cells.integer({&size, 1});
        tensor.shape.push_back(sizes[size]);
      }
    }
    description.operands.push_back({std::string(operand.name), std::move(tensor)});
  }
  for (const AttributeSchema& known : schema.attributes) {
    if (!known.fused && cells.has(column_of(known.name)))
      description.attributes.push_back(read_attribute(known, cells));
  }
  for (const auto& [name, usual, fused] : schema.scalars) {
    if (!fused) description.scalars.emplace_back(name, cells.real(name, parse_real(name, fmt::to_string(usual))));
  }
  complete(description);
  if (!own_type)
    std::ranges::find(description.operands, schema.main_output(), &Operand::name)->tensor.dtype = out_dtype;
  return complete(description);
}

// Where a tensor has more dimensions than its row, the first size stands for those too.
void describe_schema_row(const Problem& problem, Cells& cells) {
  const detail::Schema& schema = *problem.data().schema;
  const Tensor& first = problem.operands().front().tensor;
  std::string letters(schema.operands.front().sizes);
  if (letters == detail::image_sizes && first.shape.size() <= letters.size()) {
    letters.erase(2, letters.size() - first.shape.size());
    cells.add("layout", image_layout(first));
  }
  Dims shape = first.shape;
  for (std::size_t at = letters.size(); at-- > 0; shape.pop_back())
    cells.add(letters.substr(at, 1), at == 0 ? element_count({f32, shape}) : shape.back());

  if (!schema.operand(schema.main_output())->any_type)
    cells.add("out_dtype", name_of(problem.tensor(schema.main_output()).dtype));
  if (has_epilogue(schema)) describe_epilogue(problem, "", cells);
  for (const Operand& operand : problem.operands()) {
    if (has_flag(*schema.operand(operand.name))) cells.add(operand.name, 1);
  }
  for (const auto& [name, values, text] : problem.attributes()) {
    if (!schema.attribute(name)->fused) cells.add(column_of(name), fmt::format("{}{}", fmt::join(values, "x"), text));
  }
  for (const auto& [name, value] : problem.scalars()) {
    if (!detail::find_named(schema.scalars, name)->fused) cells.add(name, fmt::to_string(static_cast<float>(value)));
  }
}

}  // namespace strop::formats
