// The four convolutions.
#include "operations/conv/geometry.hpp"
#include "problem/epilogue.hpp"
#include "problem/fail.hpp"
#include "problem/statistics.hpp"

namespace strop::detail {
namespace {

constexpr ConvRoles forward_roles{"conv", "x", "w", "y"};
constexpr ConvRoles transposed_roles{"conv_transpose", "y", "w", "x"};
constexpr ConvRoles data_roles{"conv_backward_data", "dx", "w", "dy"};
constexpr ConvRoles weight_roles{"conv_backward_weight", "x", "dw", "dy"};

constexpr OperandSchema conv_weights{.name = "w", .preparable = true};
constexpr OperandSchema conv_scale{.name = "scale", .fused = true};
constexpr OperandSchema conv_bias{.name = "bias", .fused = true};
constexpr OperandSchema conv_residual{.name = "residual", .fused = true, .may_be_output = true};
constexpr OperandSchema conv_output{.name = "y", .output = true};
/// `x_scale` has a factor for each image and channel of x; the products are rounded to the type of both.
/// `x_affine` has a factor and a shift for each; `x_activation` follows, and the result is rounded to x's type.
constexpr auto forward_operands =
    with_program_operands({{"x"},
                           conv_weights,
                           {.name = "x_scale", .fused = true, .extension = true},
                           {.name = "x_affine", .fused = true, .extension = true},
                           conv_scale,
                           conv_bias,
                           conv_residual,
                           conv_output,
                           {.name = "statistics", .output = true, .fused = true, .extension = true}});
constexpr auto transposed_operands =
    with_program_operands({{"x"}, conv_weights, conv_scale, conv_bias, conv_residual, conv_output});
constexpr OperandSchema data_operands[] = {{"dy"}, {.name = "w", .preparable = true}, {.name = "dx", .output = true}};
constexpr OperandSchema weight_operands[] = {{"dy"}, {"x"}, {.name = "dw", .output = true}};

constexpr AttributeSchema groups_attribute{"groups", AttributeSchema::Kind::integer};
constexpr AttributeSchema late_residual_attribute{"residual_after_activation", AttributeSchema::Kind::flag, true};
constexpr AttributeSchema forward_attributes[] = {
    {"stride"},
    {"padding"},
    {"padding_after"},
    {"dilation"},
    groups_attribute,
    activation_attribute,
    late_residual_attribute,
    tf32_attribute,
    program_attribute,
    {.name = "x_activation", .kind = AttributeSchema::Kind::word, .fused = true, .extension = true}};
constexpr AttributeSchema transposed_attributes[] = {
    {"stride"},       {"padding"},          {"padding_after"},       {"output_padding"}, {"dilation"},
    groups_attribute, activation_attribute, late_residual_attribute, tf32_attribute,     program_attribute};
/// `shape` is the output's, where that is not given.
constexpr AttributeSchema gradient_attributes[] = {{"shape"},    {"stride"},       {"padding"},   {"padding_after"},
                                                   {"dilation"}, groups_attribute, tf32_attribute};

void add_prologue(ProblemBuilder& problem, const Tensor& x) {
  const Description& given = problem.given();
  const std::string word(given.word("x_activation"));
  if (!given.has("x_affine")) {
    if (!word.empty()) reject("conv: x_activation needs an x_affine");
    return;
  }
  std::array forms{row_major(f32, {x.shape[0], x.shape[1], 2}), given.tensor("x_affine")};
  std::ranges::for_each(forms, canonicalize);
  if (forms[0] != forms[1] || given.has("x_scale"))
    reject("conv: x_affine must be f32, packed and aligned, with the shape {}, and excludes x_scale", forms[0].shape);
  const std::optional<Activation> activation = parse_activation(word.empty() ? "none" : word);
  if (!activation || activation == Activation::leaky_relu)
    reject("conv: x_activation is '{}', but must be an activation that has no slope", word);
  problem.add("x_affine", forms[0]);
  if (activation != Activation::none) problem.attribute("x_activation", {}, word);
}

template <const ConvRoles& roles>
void build_layer(ProblemBuilder& problem) {
  constexpr bool transposed = roles.x == "y";
  const Description& given = problem.given();
  const Tensor x = given.tensor("x");
  const Tensor w = given.tensor("w");
  const ConvGeometry geometry(roles, given, "x", x, w);
  const Dims extra =
      transposed ? geometry.per_dimension("output_padding", given.integers("output_padding"), 0) : Dims{};
  Dims shape = transposed ? geometry.shape_of_x(x, w, extra) : geometry.shape_of_y(x, w);
  geometry.check_addressing(x);
  const Tensor y = problem.output("y", packed_like(x, std::move(shape)));
  if (transposed) geometry.check_addressing(y);
  const auto fit = [&y](Role role, Tensor tensor) { return broadcast(role, std::move(tensor), y.shape); };
  const bool residual = given.has("residual");

  problem.add("x", x);
  problem.add("w", w);
  if (given.has("x_scale")) {
    const Tensor& factors = given.tensor("x_scale");
    if (factors.dtype != x.dtype)
      reject("conv: x_scale has type {}, but x has {}", name_of(factors.dtype), name_of(x.dtype));
    problem.add("x_scale", broadcast(problem.role("x_scale"), factors, {x.shape[0], x.shape[1]}));
  }
  if (!transposed) add_prologue(problem, x);
  add_channel_vector(problem, "scale", y.shape[1], y.dtype);
  add_channel_vector(problem, "bias", y.shape[1], y.dtype);
  if (residual) problem.add("residual", fit(problem.role("residual"), given.optional("residual").value_or(y)));
  geometry.add_attributes(problem);
  if (transposed) problem.attribute("output_padding", extra);
  const bool activated = add_activation(problem);
  problem.flag("residual_after_activation", given.flag("residual_after_activation") && residual && activated);
  problem.tf32();
  add_epilogue_program(problem, y.shape[1], residual, fit);
  problem.add("y", y);
  add_statistics(problem, y, y.shape[1]);
}

template <const ConvRoles& roles>
void build_gradient(ProblemBuilder& problem) {
  constexpr bool data = roles.x == "dx";
  constexpr std::string_view input = data ? roles.w : roles.x;
  constexpr std::string_view output = data ? roles.x : roles.w;
  const Description& given = problem.given();
  const Tensor dy = given.tensor("dy");
  const Tensor other = given.tensor(input);
  if (dy.shape.size() < 3) reject("{}: dy has shape {}, but needs N, C and a spatial size", roles.operation, dy.shape);
  const Dims shape = given.integers("shape");
  const Tensor result = shape.empty() ? given.tensor(output) : problem.output(output, packed_like(dy, shape));
  const Tensor& x = data ? result : other;
  const Tensor& w = data ? other : result;
  const ConvGeometry geometry(roles, given, roles.x, x, w);
  if (const Dims wanted = geometry.shape_of_y(x, w); dy.shape != wanted)
    reject("{}: dy has shape {}, but the convolution gives {}", roles.operation, dy.shape, wanted);
  geometry.check_addressing(x);
  geometry.check_addressing(dy);

  problem.add("dy", dy);
  problem.add(input, other);
  problem.add(output, result);
  geometry.add_attributes(problem);
  problem.tf32();
}

template <const ConvRoles& roles>
constexpr Schema convolution(void (*build)(ProblemBuilder&), std::span<const OperandSchema> operands,
                             std::span<const AttributeSchema> attributes) {
  return {.name = roles.operation,
          .operands = operands,
          .attributes = attributes,
          .layouts = conv_layouts,
          .product = true,
          .build = build,
          .flops = [](const Problem& problem) { return conv_flops(roles, problem); },
          .least_bytes = [](const Problem& problem) { return conv_least_bytes(roles, problem); },
          .has_layout = conv_has_layout,
          .dimensions = conv_dimensions};
}

template <const ConvRoles& roles>
constexpr Schema layer(std::span<const OperandSchema> operands, std::span<const AttributeSchema> attributes) {
  Schema schema = convolution<roles>(build_layer<roles>, operands, attributes);
  schema.scalars = {&slope_scalar, 1};
  schema.after_channels = [](const Description& given) { return std::optional(given.tensor("x").shape.size() - 2); };
  return schema;
}

}  // namespace

extern constexpr Schema conv_schema = layer<forward_roles>(forward_operands, forward_attributes);
extern constexpr Schema conv_transpose_schema = layer<transposed_roles>(transposed_operands, transposed_attributes);
extern constexpr Schema conv_backward_data_schema =
    convolution<data_roles>(build_gradient<data_roles>, data_operands, gradient_attributes);
extern constexpr Schema conv_backward_weight_schema =
    convolution<weight_roles>(build_gradient<weight_roles>, weight_operands, gradient_attributes);

}  // namespace strop::detail
