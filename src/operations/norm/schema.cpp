// The norms and softmax. In a problem, the dimensions that the operation need not tell apart are joined.
#include "problem/builder.hpp"
#include "problem/dimensions.hpp"
#include "problem/epilogue.hpp"
#include "problem/fail.hpp"
#include "problem/scales.hpp"
#include "problem/statistics.hpp"

namespace strop::detail {
namespace {

/// Those with the shape of x, of which y is the last.
std::vector<Operand> whole_operands(ProblemBuilder& problem, const Tensor& usual) {
  const Description& given = problem.given();
  std::vector<Operand> whole;
  const auto take = [&](std::string_view name) {
    whole.push_back({std::string(name), broadcast(problem.role(name), given.tensor(name), usual.shape)});
  };
  take("x");
  if (given.has("residual")) take("residual");
  std::ranges::for_each(add_program(problem), take);
  if (given.has("sum") && !given.has("residual"))
    reject("{}: sum is wanted, but there is no residual", given.operation);
  for (const char* name : {"sum", "y"}) {
    if (name == std::string_view("sum") && !given.has(name)) continue;
    whole.push_back({name, problem.output(name, usual), true});
    require_distinct_elements(problem.role(name), whole.back().tensor);
  }
  return whole;
}

/// The inputs go first, and y before the other outputs.
void add_operands(ProblemBuilder& problem, std::vector<Operand> whole, std::int64_t channels) {
  const auto outputs = std::ranges::find(whole, true, &Operand::output);
  std::rotate(outputs, whole.end() - 1, whole.end());
  for (auto each = whole.begin(); each != outputs; ++each) problem.add(each->name, each->tensor);
  for (const char* name : {"weight", "bias"}) {
    if (problem.given().has(name))
      problem.add(name, broadcast(problem.role(name), problem.given().tensor(name), {channels}));
  }
  for (auto each = outputs; each != whole.end(); ++each) problem.add(each->name, each->tensor);
}

/// Moves the axis to the end.
void build_rows(ProblemBuilder& problem, std::int64_t given_axis, const Tensor& usual) {
  const Description& given = problem.given();
  const std::size_t axis = axis_in(problem.role("x"), usual.shape, given_axis);
  std::vector<Operand> whole = whole_operands(problem, usual);
  std::vector<Operand> rows = whole;
  for (Operand& operand : rows) operand.tensor = dimensions_of(operand.tensor, ~only_axis(axis));
  const bool deviations = given.has("inverse_deviation");
  if (deviations) rows.insert(rows.end() - 1, {"", problem.output("inverse_deviation", {f32, rows[0].tensor.shape})});
  Dims blocks = usual.shape;
  if (given.has("y_scale")) {
    blocks.back() = blocks_in(blocks.back(), given.integer("block", 0));
    const Tensor scale = problem.output("y_scale", {f32, blocks});
    rows.insert(rows.begin(), {"y_scale", dimensions_of(scale, ~only_axis(axis))});
  }
  join_dimensions(rows);
  for (Operand& operand : whole) {
    operand.tensor = followed_by(std::ranges::find(rows, operand.name, &Operand::name)->tensor,
                                 dimensions_of(operand.tensor, only_axis(axis)));
  }
  add_operands(problem, std::move(whole), usual.shape[axis]);
  if (deviations) problem.add("inverse_deviation", rows.end()[-2].tensor);
  if (given.has("y_scale"))
    problem.add("y_scale", followed_by(rows[0].tensor, dimensions_of(given.tensor("y_scale"), only_axis(axis))));
}

void build_row_norm(ProblemBuilder& problem) {
  const Description& given = problem.given();
  const Tensor x = given.tensor("x");
  const std::int64_t block = given.integer("block", 0);
  if (block < 0 || (block != 0 && !given.has("y_scale")))
    reject("{}: block is {}, but counts the columns that share a y_scale", given.operation, block);
  build_rows(problem, -1, Tensor{x.dtype, x.shape});
  if (given.has("y_scale")) {
    require_quantised_type(problem.role("y"), given.tensor("y").dtype);
    if (given.tensor("y_scale").dtype != f32) reject("{}: y_scale must be f32", given.operation);
    if (block != 0 && block < x.shape.back()) problem.attribute("block", {block});
  } else {
    validated(problem.role("y"), given.tensor("y"));
  }
  problem.epsilon("eps");
}

void build_softmax(ProblemBuilder& problem) {
  const Tensor& x = problem.given().tensor("x");
  build_rows(problem, problem.given().integer("axis", -1), packed_in_order_of(x, x.shape));
  problem.flag("log", problem.given().flag("log"));
}

constexpr AxisSet images = only_axis(0) | only_axis(1);

/// In place of the result, y has the factor and the shift that would give it, for each image and channel.
void add_affine_operands(ProblemBuilder& problem, const Tensor& x) {
  const Description& given = problem.given();
  if (given.has("residual") || given.has("sum") || !given.word("activation").empty() || !given.word("program").empty())
    reject("group_norm: with affine it takes no residual, activation or program");
  const Tensor pairs = row_major(f32, {x.shape[0], x.shape[1], 2});
  std::array forms{pairs, problem.output("y", pairs)};
  std::ranges::for_each(forms, canonicalize);
  if (forms[0] != forms[1]) reject("group_norm: with affine, y must be f32, packed and aligned");
  std::vector<Operand> pixels{{"x", dimensions_of(x, ~images)}};
  join_dimensions(pixels);
  add_operands(problem, {{"x", followed_by(dimensions_of(x, images), pixels[0].tensor)}, {"y", pairs, true}},
               x.shape[1]);
}

void add_image_operands(ProblemBuilder& problem, const Tensor& x) {
  std::vector<Operand> whole = whole_operands(problem, packed_in_order_of(x, x.shape));
  std::vector<Operand> pixels = whole;
  for (Operand& operand : pixels) operand.tensor = dimensions_of(operand.tensor, ~images);
  join_dimensions(pixels);
  for (std::size_t at = 0; at < whole.size(); ++at)
    whole[at].tensor = followed_by(dimensions_of(whole[at].tensor, images), pixels[at].tensor);
  add_operands(problem, std::move(whole), x.shape[1]);
}

void build_group_norm(ProblemBuilder& problem) {
  const Tensor x = problem.given().tensor("x");
  const std::int64_t groups = problem.given().integer("groups", 1);
  if (x.shape.size() < 2 || x.shape.size() >= max_rank)
    reject("group_norm: x has shape {}, but needs N, C and at most {} spatial dimensions", x.shape, max_rank - 3);
  if (groups < 1 || x.shape[1] % groups != 0)
    reject("group_norm: x has {} channels, which do not divide into {} groups", x.shape[1], groups);

  const bool affine = problem.given().flag("affine");
  affine ? add_affine_operands(problem, x) : add_image_operands(problem, x);
  if (problem.given().has("statistics") && problem.given().has("residual"))
    reject("group_norm: it takes statistics or a residual, but not both");
  add_statistics(problem, x, x.shape[1] / groups);
  problem.attribute("groups", {groups});
  problem.flag("affine", affine);
  problem.epsilon("eps");
  add_activation(problem);
}

constexpr OperandSchema rows_input{.name = "x", .may_be_output = true, .sizes = "mn"};
constexpr OperandSchema rows_residual{.name = "residual", .fused = true, .sizes = "mn"};
constexpr OperandSchema norm_output{.name = "y", .output = true};
/// With `y_scale`, it is quantised by rows, or by a `block` of columns.
constexpr OperandSchema rows_output{.name = "y", .output = true, .may_be_quantised = true};
constexpr OperandSchema scale_output{.name = "y_scale", .output = true, .fused = true, .extension = true};
constexpr OperandSchema sum_output{.name = "sum", .output = true, .optional = true};

constexpr auto rms_norm_operands =
    with_program_operands({rows_input,
                           rows_residual,
                           {.name = "weight", .optional = true, .sizes = "n"},
                           rows_output,
                           sum_output,
                           {.name = "inverse_deviation", .output = true, .optional = true, .extension = true},
                           scale_output});
constexpr auto layer_norm_operands = with_program_operands({rows_input,
                                                            rows_residual,
                                                            {.name = "weight", .optional = true, .sizes = "n"},
                                                            {.name = "bias", .optional = true, .sizes = "n"},
                                                            rows_output,
                                                            sum_output,
                                                            scale_output});
constexpr auto group_norm_operands = with_program_operands({{.name = "x", .may_be_output = true, .sizes = image_sizes},
                                                            {.name = "residual", .fused = true, .sizes = image_sizes},
                                                            {.name = "weight", .optional = true, .sizes = "c"},
                                                            {.name = "bias", .optional = true, .sizes = "c"},
                                                            {.name = "statistics", .fused = true, .extension = true},
                                                            norm_output,
                                                            sum_output});
constexpr auto softmax_operands = with_program_operands({rows_input, norm_output});

constexpr AttributeSchema row_norm_attributes[] = {
    program_attribute, {.name = "block", .kind = AttributeSchema::Kind::integer, .fused = true, .extension = true}};
constexpr AttributeSchema group_norm_attributes[] = {
    {"groups", AttributeSchema::Kind::integer},
    {.name = "affine", .kind = AttributeSchema::Kind::flag, .fused = true, .extension = true},
    activation_attribute,
    program_attribute};
constexpr AttributeSchema softmax_attributes[] = {
    {"axis", AttributeSchema::Kind::integer}, {"log", AttributeSchema::Kind::flag}, program_attribute};
constexpr ScalarSchema rms_norm_scalars[] = {{"eps", 1e-6F}};
constexpr ScalarSchema layer_norm_scalars[] = {{"eps", 1e-5F}};
constexpr ScalarSchema group_norm_scalars[] = {{"eps", 1e-5F}, slope_scalar};

constexpr Schema norm_schema(std::string_view name, std::span<const OperandSchema> operands,
                             std::span<const AttributeSchema> attributes, std::span<const ScalarSchema> scalars,
                             void (*build)(ProblemBuilder&)) {
  return {
      .name = name,
      .operands = operands,
      .attributes = attributes,
      .scalars = scalars,
      .build = build,
      .flops = [](const Problem& problem) { return 4.0 * static_cast<double>(element_count(problem.tensor("x"))); }};
}

}  // namespace

extern constexpr Schema rms_norm_schema =
    norm_schema("rms_norm", rms_norm_operands, row_norm_attributes, rms_norm_scalars, build_row_norm);
extern constexpr Schema layer_norm_schema =
    norm_schema("layer_norm", layer_norm_operands, row_norm_attributes, layer_norm_scalars, build_row_norm);
extern constexpr Schema group_norm_schema =
    norm_schema("group_norm", group_norm_operands, group_norm_attributes, group_norm_scalars, build_group_norm);
extern constexpr Schema softmax_schema =
    norm_schema("softmax", softmax_operands, softmax_attributes, {}, build_softmax);

}  // namespace strop::detail
