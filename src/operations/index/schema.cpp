// Gather, scatter, padding, ranges and cumulative sums. strop/plugin/index.hpp gives the form of their problems.
#include <cmath>
#include <utility>

#include "problem/builder.hpp"
#include "problem/dimensions.hpp"
#include "problem/fail.hpp"
#include "strop/plugin/index.hpp"

namespace strop::detail {
namespace {

void require_index_type(Role role, DType dtype) {
  if (dtype != DType::i32 && dtype != DType::i64)
    reject("{}: {} has type {}, but must be i32 or i64", role.operation, role.name, name_of(dtype));
}

/// Elements are moved as they are.
void require_one_type(const ProblemBuilder& problem) {
  const DType dtype = problem.given().tensor("x").dtype;
  require_elementwise_type(problem.role("x"), dtype);
  for (const auto& [name, tensor, output] : problem.given().operands) {
    if (name == "indices") {
      require_index_type(problem.role(name), tensor.dtype);
    } else if (tensor.dtype != dtype) {
      reject("{}: {} has type {}, but x has {}", problem.given().operation, name, name_of(tensor.dtype),
             name_of(dtype));
    }
  }
}

/// Adds tensors that differ in shape only along an axis, which moves to the end. The last is the output.
void add_along_axis(ProblemBuilder& problem, const std::vector<Operand>& operands, std::size_t axis) {
  require_distinct_elements(problem.role("y"), operands.back().tensor);
  std::vector<Operand> others = operands;
  for (Operand& operand : others) operand.tensor = dimensions_of(operand.tensor, ~only_axis(axis));
  for (std::size_t at = 0; at < operands.size(); ++at) {
    if (element_count(operands[at].tensor) == 0) std::ranges::fill(others[at].tensor.strides, 0);
  }
  join_dimensions(others);
  for (std::size_t at = 0; at < operands.size(); ++at) {
    const Tensor whole = followed_by(others[at].tensor, dimensions_of(operands[at].tensor, only_axis(axis)));
    problem.add(operands[at].name, validated_of_any_type(problem.role(operands[at].name), whole));
  }
  problem.attribute("axis", {-1});
}

void insert_units(Tensor& tensor, std::size_t at, std::size_t count) {
  tensor.shape.insert(tensor.shape.begin() + static_cast<std::ptrdiff_t>(at), count, 1);
  tensor.strides.insert(tensor.strides.begin() + static_cast<std::ptrdiff_t>(at), count, 0);
}

void build_gather(ProblemBuilder& problem) {
  const Description& given = problem.given();
  require_one_type(problem);
  const Tensor source = given.tensor("x");
  Tensor indices = given.tensor("indices");
  const std::size_t axis = axis_in(problem.role("x"), source.shape, given.integer("axis", 0));
  const bool elements = given.flag("elements");

  // Both get the dimensions of y.
  Tensor x = dimensions_of(source, ~only_axis(axis));
  insert_units(x, axis, elements ? 1 : indices.shape.size());
  if (!elements) {
    insert_units(indices, indices.shape.size(), source.shape.size() - 1 - axis);
    insert_units(indices, 0, axis);
  } else if (indices.shape.size() != x.shape.size()) {
    reject("gather: indices has shape {}, but for elements needs the rank of x, which is {}", indices.shape,
           source.shape);
  }
  Dims shape = indices.shape;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) shape[dim] = x.shape[dim] != 1 ? x.shape[dim] : shape[dim];
  Tensor y = problem.output("y", {x.dtype, shape});
  x = followed_by(broadcast(problem.role("x"), x, shape), dimensions_of(source, only_axis(axis)));
  indices = broadcast(problem.role("indices"), indices, shape);
  for (Tensor* each : {&indices, &y}) insert_units(*each, shape.size(), 1);
  add_along_axis(problem, {{"x", x}, {"indices", indices}, {"y", y}}, shape.size());
  problem.flag("elements", true);
  problem.flag("checked", given.flag("checked"));
}

void build_scatter(ProblemBuilder& problem) {
  const Description& given = problem.given();
  require_one_type(problem);
  const Tensor x = given.tensor("x");
  const Tensor updates = given.tensor("updates");
  Tensor indices = given.tensor("indices");
  const std::size_t axis = axis_in(problem.role("x"), x.shape, given.integer("axis", 0));
  if (updates.shape.size() != x.shape.size() ||
      dimensions_of(updates, ~only_axis(axis)).shape != dimensions_of(x, ~only_axis(axis)).shape)
    reject("scatter: updates has shape {}, but off axis {} must match x, which is {}", updates.shape, axis, x.shape);
  if (indices.shape.size() == 1) {
    insert_units(indices, 1, x.shape.size() - 1 - axis);
    insert_units(indices, 0, axis);
  }
  if (indices.shape.size() != x.shape.size() || indices.shape[axis] != updates.shape[axis]) {
    reject("scatter: indices has shape {}, but needs one for each of the {} updates along axis {}",
           given.tensor("indices").shape, updates.shape[axis], axis);
  }
  indices = broadcast(problem.role("indices"), indices, updates.shape);
  const Tensor y = problem.output("y", packed_in_order_of(x, x.shape));
  add_along_axis(problem, {{"x", x}, {"indices", indices}, {"updates", updates}, {"y", y}}, axis);
  problem.flag("checked", given.flag("checked"));
}

/// With a value for each dimension of x.
Dims amounts_of(const ProblemBuilder& problem, std::string_view name, const Dims& fallback) {
  constexpr std::int64_t most = std::int64_t{1} << 60;
  const Dims& shape = problem.given().tensor("x").shape;
  Dims amounts = problem.given().integers(name);
  if (amounts.empty()) amounts = fallback;
  if (amounts.size() > shape.size()) reject("pad: {} has {} values, but x has shape {}", name, amounts.size(), shape);
  if (std::ranges::any_of(amounts, [](std::int64_t amount) { return amount > most || amount < -most; }))
    reject("pad: {} is {}, but must be within 2^60 of zero", name, amounts);
  amounts.insert(amounts.begin(), shape.size() - amounts.size(), 0);
  return amounts;
}

void build_pad(ProblemBuilder& problem) {
  require_one_type(problem);
  Tensor x = problem.given().tensor("x");
  const bool constant = problem.choice("mode", plugin::border_names) == "constant";
  const Dims before = amounts_of(problem, "before", {});
  const Dims after = amounts_of(problem, "after", before);
  Dims shape = x.shape;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    if (__builtin_add_overflow(shape[dim], before[dim] + after[dim], &shape[dim]) || shape[dim] < 0)
      reject("pad: dimension {} of x has size {}, which cannot gain {} and {}", dim, x.shape[dim], before[dim],
             after[dim]);
    if (!constant && x.shape[dim] == 0 && shape[dim] != 0)
      reject("pad: x has shape {}, so it has nothing to repeat", x.shape);
  }
  Tensor y = problem.output("y", packed_in_order_of(x, shape));
  require_distinct_elements(problem.role("y"), y);

  // The dimensions go in the order of y, and neighbours that are not padded become one.
  canonicalize(x);
  canonicalize(y);
  Tensor from{x.dtype, {}, {}, x.alignment, x.constant};
  Tensor to{y.dtype, {}, {}, y.alignment, y.constant};
  std::array<Dims, 2> amounts;
  bool joinable = false;
  for (const std::size_t dim : memory_order(y)) {
    const bool plain = before[dim] == 0 && after[dim] == 0;
    if (plain && shape[dim] == 1) continue;
    if (std::exchange(joinable, plain) && plain && from.strides.back() == x.strides[dim] * shape[dim] &&
        to.strides.back() == y.strides[dim] * shape[dim]) {
      from.shape.back() = to.shape.back() *= shape[dim];
      from.strides.back() = x.strides[dim], to.strides.back() = y.strides[dim];
      continue;
    }
    from = followed_by(from, dimensions_of(x, only_axis(dim)));
    to = followed_by(to, dimensions_of(y, only_axis(dim)));
    amounts[0].push_back(before[dim]), amounts[1].push_back(after[dim]);
  }
  if (to.shape.empty()) insert_units(from, 0, 1), insert_units(to, 0, 1), amounts = {{{0}, {0}}};
  problem.add("x", from);
  problem.add("y", to);
  problem.attribute("before", amounts[0]);
  problem.attribute("after", amounts[1]);
  if (std::isnan(problem.value_of("value"))) reject("pad: value is NaN, but must be a number");
  if (constant) problem.scalar("value", problem.value_of("value"));
}

void build_range(ProblemBuilder& problem) {
  const Description& given = problem.given();
  const std::int64_t count = given.integer("count", -1);
  const std::int64_t start = given.integer("start", 0);
  const std::int64_t step = given.integer("step", 1);
  if (count < 0) reject("range: it needs a count that is not negative");
  const Tensor y = problem.output("y", {DType::i64, {count}});
  require_index_type(problem.role("y"), y.dtype);
  std::int64_t last = 0;
  if (__builtin_mul_overflow(std::max<std::int64_t>(count - 1, 0), step, &last) ||
      __builtin_add_overflow(last, start, &last) ||
      (y.dtype == DType::i32 && !(std::in_range<int>(start) && std::in_range<int>(last))))
    reject("range: {} values from {} in steps of {} do not fit {}", count, start, step, name_of(y.dtype));
  problem.add("y", y);
  problem.attribute("count", {count});
  problem.attribute("start", {start});
  problem.attribute("step", {step});
}

void build_cumsum(ProblemBuilder& problem) {
  const Tensor x = problem.given().tensor("x");
  require_elementwise_type(problem.role("x"), x.dtype);
  const std::size_t axis = axis_in(problem.role("x"), x.shape, problem.given().integer("axis", -1));
  Tensor usual = packed_in_order_of(x, x.shape);
  if (!is_real(x.dtype)) usual.dtype = DType::i64;
  const Tensor y = problem.output("y", usual);
  if (is_real(x.dtype)) validated(problem.role("y"), y);
  if (!is_real(x.dtype)) require_index_type(problem.role("y"), y.dtype);
  add_along_axis(problem, {{"x", x}, {"y", y}}, axis);
}

double gather_bytes(const Problem& problem) {
  const double y = distinct_bytes(problem.tensor("y"));
  return std::min(distinct_bytes(problem.tensor("x")), y) + distinct_bytes(problem.tensor("indices")) + y;
}

constexpr OperandSchema moved_input{.name = "x", .any_type = true, .domain = Domain::any_bits};
constexpr OperandSchema moved_output{.name = "y", .output = true, .any_type = true, .exact = true};
constexpr OperandSchema index_input{.name = "indices", .any_type = true, .domain = Domain::indices};
constexpr OperandSchema gather_operands[] = {moved_input, index_input, moved_output};
constexpr OperandSchema scatter_operands[] = {
    {.name = "x", .any_type = true, .may_be_output = true, .domain = Domain::any_bits},
    index_input,
    {.name = "updates", .any_type = true, .domain = Domain::any_bits},
    moved_output};
constexpr OperandSchema pad_operands[] = {moved_input, moved_output};
constexpr OperandSchema cumsum_operands[] = {{.name = "x", .any_type = true, .sizes = "mn"},
                                             {.name = "y", .output = true, .any_type = true}};

constexpr AttributeSchema axis_attribute{"axis", AttributeSchema::Kind::integer};
constexpr AttributeSchema checked_attribute{.name = "checked", .kind = AttributeSchema::Kind::flag, .extension = true};
constexpr AttributeSchema gather_attributes[] = {
    axis_attribute, {"elements", AttributeSchema::Kind::flag}, checked_attribute};
constexpr AttributeSchema scatter_attributes[] = {axis_attribute, checked_attribute};
constexpr AttributeSchema pad_attributes[] = {{"mode", AttributeSchema::Kind::word}, {"before"}, {"after"}};
constexpr AttributeSchema range_attributes[] = {{"count", AttributeSchema::Kind::integer},
                                                {"start", AttributeSchema::Kind::integer},
                                                {"step", AttributeSchema::Kind::integer}};
constexpr ScalarSchema pad_scalars[] = {{"value"}};

}  // namespace

extern constexpr Schema gather_schema{.name = "gather",
                                      .operands = gather_operands,
                                      .attributes = gather_attributes,
                                      .build = build_gather,
                                      .least_bytes = gather_bytes};
extern constexpr Schema scatter_schema{.name = "scatter",
                                       .operands = scatter_operands,
                                       .attributes = scatter_attributes,
                                       .updates = true,
                                       .build = build_scatter};
extern constexpr Schema pad_schema{
    .name = "pad", .operands = pad_operands, .attributes = pad_attributes, .scalars = pad_scalars, .build = build_pad};
extern constexpr Schema range_schema{
    .name = "range", .operands = {&moved_output, 1}, .attributes = range_attributes, .build = build_range};
extern constexpr Schema cumsum_schema{
    .name = "cumsum", .operands = cumsum_operands, .attributes = {&axis_attribute, 1}, .build = build_cumsum};

}  // namespace strop::detail
