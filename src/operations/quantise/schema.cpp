#include "problem/builder.hpp"
#include "problem/fail.hpp"
#include "problem/scales.hpp"
#include "strop/names.hpp"

namespace strop::detail {
namespace {

void build_quantise(ProblemBuilder& problem) {
  const Description& given = problem.given();
  const Tensor x = given.tensor("x");
  if (x.shape.empty()) reject("quantise: x has no dimension, but needs at least one");
  const DType to = *parse_dtype(problem.choice("to", std::to_array<std::string_view>({"e4m3", "e5m2", "i8"})));
  const Tensor y = problem.output("y", {to, x.shape});
  if (y.dtype != to) reject("quantise: y has type {}, but to is {}", name_of(y.dtype), name_of(to));

  Dims block = given.integers("block");
  if (block.empty()) block = {1, 0};
  if (block.size() != 2 || std::ranges::min(block) < 0)
    reject("quantise: block is {}, but must be rows and columns, of which 0 stands for all", block);
  const std::int64_t rows = element_count({f32, {x.shape.begin(), x.shape.end() - 1}});
  Dims shape = x.shape;
  shape.back() = blocks_in(shape.back(), block[1]);
  if (block[0] == 0 || block[0] >= rows) {
    if (block[0] != 1) std::fill(shape.begin(), shape.end() - 1, 1);
  } else if (std::int64_t& inner = shape.end()[-2]; inner == rows || inner % block[0] == 0) {
    inner = blocks_in(inner, block[0]);
  } else {
    reject("quantise: x has shape {}, so a block of {} rows would lie in two of its matrices", x.shape, block[0]);
  }

  problem.add("x", x);
  if (given.has("scale")) {
    if (given.has("y_scale")) reject("quantise: scale is given, so there is no y_scale");
    problem.add("scale",
                broadcast(problem.role("scale"), given.optional("scale").value_or(row_major(f32, shape)), shape));
  }
  problem.add("y", y);
  if (!given.has("scale")) add_output_scale(problem, "y_scale", shape);
  const auto held_to = [](std::int64_t wanted, std::int64_t all) {
    return std::max<std::int64_t>(wanted == 0 ? all : std::min(wanted, all), 1);
  };
  problem.attribute("block",
                    {rows == 0 && block[0] != 1 ? 2 : held_to(block[0], rows), held_to(block[1], x.shape.back())});
}

constexpr OperandSchema quantise_operands[] = {{.name = "x", .sizes = "mn"},
                                               {.name = "scale", .optional = true, .domain = Domain::positive},
                                               {.name = "y", .output = true, .any_type = true},
                                               {.name = "y_scale", .output = true, .optional = true}};
constexpr AttributeSchema quantise_attributes[] = {{"to", AttributeSchema::Kind::word}, {"block"}};

}  // namespace

extern constexpr Schema quantise_schema{
    .name = "quantise", .operands = quantise_operands, .attributes = quantise_attributes, .build = build_quantise};

}  // namespace strop::detail
