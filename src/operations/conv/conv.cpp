#include "strop/conv.hpp"

#include "operations/conv/geometry.hpp"
#include "problem/fail.hpp"
#include "problem/layout.hpp"

namespace strop {
namespace {

using namespace detail;

constexpr ConvRoles forward_roles{"conv", "x", "w", "y"};
constexpr ConvRoles transposed_roles{"conv_transpose", "y", "w", "x"};
constexpr ConvRoles data_roles{"conv_backward_data", "dx", "w", "dy"};
constexpr ConvRoles weight_roles{"conv_backward_weight", "x", "dw", "dy"};

using Kind = AttributeSchema::Kind;

constexpr auto layer_operands = std::to_array<OperandSchema>({{"x"},
                                                              {.name = "w", .preparable = true},
                                                              {"scale"},
                                                              {"bias"},
                                                              {.name = "residual", .may_be_output = true},
                                                              {"y"}});
constexpr auto data_operands = std::to_array<OperandSchema>({{"dy"}, {.name = "w", .preparable = true}, {"dx"}});
constexpr auto weight_operands = std::to_array<OperandSchema>({{"dy"}, {"x"}, {"dw"}});

// A gradient has the first six, and only a transposed convolution has the last.
constexpr auto conv_attributes = std::to_array<AttributeSchema>({{"stride"},
                                                                 {"padding"},
                                                                 {"padding_after"},
                                                                 {"dilation"},
                                                                 {"groups"},
                                                                 {"tf32", Kind::flag},
                                                                 {"activation", Kind::word},
                                                                 {"residual_after_activation", Kind::flag},
                                                                 {"output_padding"}});
constexpr auto layer_scalars = std::to_array<std::string_view>({"slope"});

template <class Convolution>
Problem with_window(Convolution conv, const Description& given) {
  conv.stride = given.integers("stride");
  conv.padding = given.integers("padding");
  conv.padding_after = given.integers("padding_after");
  conv.dilation = given.integers("dilation");
  conv.groups = given.integer("groups", 1);
  conv.tf32 = given.flag("tf32");
  return conv;
}

template <class Convolution>
Problem make_layer(const Description& given) {
  Convolution conv{
      .x = given.tensor("x"), .w = given.tensor("w"), .y = given.optional("y"), .epilogue = given.epilogue()};
  if constexpr (std::is_same_v<Convolution, ConvTranspose>) conv.output_padding = given.integers("output_padding");
  return with_window(std::move(conv), given);
}

Problem make_backward_data(const Description& given) {
  return with_window(ConvBackwardData{given.tensor("dy"), given.tensor("w"), given.tensor("dx")}, given);
}

Problem make_backward_weight(const Description& given) {
  return with_window(ConvBackwardWeight{given.tensor("dy"), given.tensor("x"), given.tensor("dw")}, given);
}

template <const ConvRoles& roles>
constexpr Schema schema_for(Problem (*make)(const Description&), std::span<const OperandSchema> operands,
                            std::size_t attribute_count, std::span<const std::string_view> scalars = {}) {
  return {.name = roles.operation,
          .operands = operands,
          .attributes = std::span(conv_attributes).first(attribute_count),
          .scalars = scalars,
          .layouts = conv_layouts,
          .make = make,
          .flops = [](const Problem& problem) { return conv_flops(roles, problem); },
          .least_bytes = [](const Problem& problem) { return conv_least_bytes(roles, problem); },
          .has_layout = conv_has_layout,
          .dimensions = conv_dimensions};
}

void require_shape(Role role, const Tensor& tensor, const Dims& shape) {
  if (tensor.shape == shape) return;
  reject("{}: {} has shape {}, but the convolution gives {}", role.operation, role.name, tensor.shape, shape);
}

/// A forward or a transposed convolution, validated.
struct Layer {
  Tensor x;
  Tensor w;
  ConvGeometry geometry;
  Tensor y{};
  Dims output_padding{};

  template <class Settings>
  Layer(const ConvRoles& roles, const Settings& given)
      : x(validated({roles.operation, "x"}, given.x)),
        w(validated({roles.operation, "w"}, given.w)),
        geometry(roles, given, "x", x, w) {
    constexpr bool transposed = std::is_same_v<Settings, ConvTranspose>;
    if constexpr (transposed) output_padding = geometry.per_dimension("output_padding", given.output_padding, 0);
    Dims shape = transposed ? geometry.shape_of_x(x, w, output_padding) : geometry.shape_of_y(x, w);
    geometry.check_addressing(x);
    if (given.y) require_shape({roles.operation, "y"}, *given.y, shape);
    y = validated({roles.operation, "y"}, given.y ? *given.y : packed_like(x, std::move(shape)));
    if (transposed) geometry.check_addressing(y);
  }
};

Problem layer_problem(const Schema& schema, Layer layer, const Epilogue& epilogue, bool tf32) {
  ProblemBuilder problem(schema);
  problem.input("x", std::move(layer.x));
  problem.input("w", std::move(layer.w));
  problem.channel_vector("scale", epilogue.scale, layer.y.shape[1], layer.y.dtype);
  problem.channel_vector("bias", epilogue.bias, layer.y.shape[1], layer.y.dtype);
  if (epilogue.residual) {
    const Role role{schema.name, "residual"};
    const std::optional<Tensor>& given = epilogue.residual.tensor();
    problem.input("residual", given ? broadcast(role, validated(role, *given), layer.y.shape) : layer.y);
  }
  problem.output("y", std::move(layer.y));
  layer.geometry.add_attributes(problem);
  if (!layer.output_padding.empty()) problem.attribute("output_padding", std::move(layer.output_padding));
  problem.activation(epilogue);
  problem.flag("residual_after_activation",
               epilogue.residual_after_activation && epilogue.residual && epilogue.activation != Activation::none);
  problem.tf32(tf32);
  return problem.finish();
}

template <const ConvRoles& roles, class Gradient>
Problem gradient_problem(const Schema& schema, const Gradient& given, const Tensor& given_x, const Tensor& given_w) {
  const Tensor dy = validated({roles.operation, "dy"}, given.dy);
  const Tensor x = validated({roles.operation, roles.x}, given_x);
  const Tensor w = validated({roles.operation, roles.w}, given_w);
  const ConvGeometry geometry(roles, given, roles.x, x, w);
  require_shape({roles.operation, "dy"}, dy, geometry.shape_of_y(x, w));
  geometry.check_addressing(x);
  geometry.check_addressing(dy);

  constexpr bool data = std::is_same_v<Gradient, ConvBackwardData>;
  ProblemBuilder problem(schema);
  problem.input("dy", dy);
  problem.input(data ? roles.w : roles.x, data ? w : x);
  problem.output(data ? roles.x : roles.w, data ? x : w);
  geometry.add_attributes(problem);
  problem.tf32(given.tf32);
  return problem.finish();
}

}  // namespace

namespace detail {

extern constexpr Schema conv_schema = schema_for<forward_roles>(make_layer<Conv>, layer_operands, 8, layer_scalars);
extern constexpr Schema conv_transpose_schema =
    schema_for<transposed_roles>(make_layer<ConvTranspose>, layer_operands, 9, layer_scalars);
extern constexpr Schema conv_backward_data_schema = schema_for<data_roles>(make_backward_data, data_operands, 6);
extern constexpr Schema conv_backward_weight_schema =
    schema_for<weight_roles>(make_backward_weight, weight_operands, 6);

}  // namespace detail

Tensor Conv::output() const { return Layer(forward_roles, *this).y; }

Conv::operator Problem() const { return layer_problem(conv_schema, Layer(forward_roles, *this), epilogue, tf32); }

Tensor ConvTranspose::output() const { return Layer(transposed_roles, *this).y; }

ConvTranspose::operator Problem() const {
  return layer_problem(conv_transpose_schema, Layer(transposed_roles, *this), epilogue, tf32);
}

ConvBackwardData::operator Problem() const {
  return gradient_problem<data_roles>(conv_backward_data_schema, *this, dx, w);
}

ConvBackwardWeight::operator Problem() const {
  return gradient_problem<weight_roles>(conv_backward_weight_schema, *this, x, dw);
}

}  // namespace strop
