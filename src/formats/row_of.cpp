// From a problem back to a row's columns.
#include <fmt/format.h>

#include "formats/attention_row.hpp"
#include "formats/gemm_row.hpp"
#include "formats/row.hpp"
#include "formats/schema_row.hpp"
#include "formats/shared_columns.hpp"
#include "problem/problem_data.hpp"
#include "strop/names.hpp"

namespace strop::formats {
namespace {

void describe_conv(const Problem& problem, Cells& cells) {
  const auto role = [&](const std::string& name) -> const Tensor& {
    return problem.tensor(problem.find(name) != nullptr ? name : "d" + name);
  };
  const Tensor& x = role("x");
  const Tensor& w = role("w");
  const Tensor& y = role("y");
  cells.add("layout", image_layout(x));
  cells.add("filter_layout", image_layout(w));
  cells.add("out_layout", image_layout(y));
  cells.add("n", x.shape[0]);
  cells.add("c", x.shape[1]);
  cells.add("k", y.shape[1]);
  cells.add("groups", problem.data().attribute("groups")->values[0]);
  cells.add("constant", w.constant ? 1 : 0);
  const std::size_t rank = x.shape.size() - 2;
  for (std::size_t dim = 0; dim < rank; ++dim) {
    const std::string axis{"dhw"[3 - rank + dim]};
    cells.add(axis, x.shape[dim + 2]);
    cells.add(std::string{"trs"[3 - rank + dim]}, w.shape[dim + 2]);
    for (const auto& [name, column] : {std::pair{"stride", "stride_"},
                                       {"padding", "pad_"},
                                       {"padding_after", "pad_after_"},
                                       {"output_padding", "output_pad_"},
                                       {"dilation", "dilation_"}}) {
      if (const Attribute* attribute = problem.data().attribute(name)) cells.add(column + axis, attribute->values[dim]);
    }
  }
}

void describe_merge(const Problem& problem, Cells& cells) {
  cells.add("key", name_of(problem.tensor("keys").dtype));
  if (const Operand* values = problem.find("values")) cells.add("value", name_of(values->tensor.dtype));
  cells.add("size1", problem.tensor("keys1").shape[0]);
  cells.add("size2", problem.tensor("keys2").shape[0]);
  cells.add("descending", problem.data().attribute("descending") != nullptr ? 1 : 0);
}

std::optional<Row> nearest_row(const Problem& problem) {
  const std::string_view operation = problem.operation();
  Cells cells;
  cells.add("op", operation == "scaled_gemm" ? "gemm" : operation);
  if (operation == "merge") {
    describe_merge(problem, cells);
    return read_row(cells, {});
  }
  if (!is_operation(operation)) return std::nullopt;
  cells.add("dtype", name_of(problem.operands().front().tensor.dtype));
  try {
    if (has_schema_row(*problem.data().schema)) {
      describe_schema_row(problem, cells);
      return read_row(cells, {});
    }
    cells.add("out_dtype", name_of(std::ranges::find_if(problem.operands(), &Operand::output)->tensor.dtype));
    if (operation == "attention") {
      describe_attention_row(problem, cells);
      return read_row(cells, {});
    }
    if (operation != "grouped_gemm") cells.add("tf32", problem.data().attribute("tf32") != nullptr ? 1 : 0);
    describe_epilogue(problem, "residual", cells);
    (operation.ends_with("gemm") ? describe_gemm_row : describe_conv)(problem, cells);
    return read_row(cells, {});
  } catch (const Error&) {
    return std::nullopt;  // Its strides are valid only as they were.
  }
}

}  // namespace

Row row_of(const Problem& problem) {
  std::optional<Row> nearest = nearest_row(problem);
  if (nearest && identical(nearest->problem, problem)) return *std::move(nearest);
  std::string columns =
      nearest ? std::move(nearest->columns)
              : fmt::format("op={},dtype={}", problem.operation(), name_of(problem.operands().front().tensor.dtype));
  return {{}, 1, problem, std::nullopt, std::move(columns), true};
}

}  // namespace strop::formats
