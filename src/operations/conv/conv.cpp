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

template <const ConvRoles& roles>
constexpr Operation conv_operation{
    .name = roles.operation,
    .weights = "w",
    .in_place = roles.y == "dy" ? "" : "residual",
    .flops = [](const Problem& problem) { return conv_flops(roles, problem); },
    .least_bytes = [](const Problem& problem) { return conv_least_bytes(roles, problem); },
    .dimensions = conv_dimensions,
    .has_layout = conv_has_layout};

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

Problem layer_problem(const Operation& operation, Layer layer, const Epilogue& epilogue, bool tf32) {
  ProblemBuilder problem(operation);
  problem.input("x", std::move(layer.x));
  problem.input("w", std::move(layer.w));
  problem.channel_vector("scale", epilogue.scale, layer.y.shape[1], layer.y.dtype);
  problem.channel_vector("bias", epilogue.bias, layer.y.shape[1], layer.y.dtype);
  if (epilogue.residual) {
    const Role role{operation.name, "residual"};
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
Problem gradient_problem(const Gradient& given, const Tensor& given_x, const Tensor& given_w) {
  const Tensor dy = validated({roles.operation, "dy"}, given.dy);
  const Tensor x = validated({roles.operation, roles.x}, given_x);
  const Tensor w = validated({roles.operation, roles.w}, given_w);
  const ConvGeometry geometry(roles, given, roles.x, x, w);
  require_shape({roles.operation, "dy"}, dy, geometry.shape_of_y(x, w));
  geometry.check_addressing(x);
  geometry.check_addressing(dy);

  constexpr bool data = std::is_same_v<Gradient, ConvBackwardData>;
  ProblemBuilder problem(conv_operation<roles>);
  problem.input("dy", dy);
  problem.input(data ? roles.w : roles.x, data ? w : x);
  problem.output(data ? roles.x : roles.w, data ? x : w);
  geometry.add_attributes(problem);
  problem.tf32(given.tf32);
  return problem.finish();
}

}  // namespace

Tensor Conv::output() const { return Layer(forward_roles, *this).y; }

Conv::operator Problem() const {
  return layer_problem(conv_operation<forward_roles>, Layer(forward_roles, *this), epilogue, tf32);
}

Tensor ConvTranspose::output() const { return Layer(transposed_roles, *this).y; }

ConvTranspose::operator Problem() const {
  return layer_problem(conv_operation<transposed_roles>, Layer(transposed_roles, *this), epilogue, tf32);
}

ConvBackwardData::operator Problem() const { return gradient_problem<data_roles>(*this, dx, w); }

ConvBackwardWeight::operator Problem() const { return gradient_problem<weight_roles>(*this, x, dw); }

}  // namespace strop
