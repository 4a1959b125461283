#include <array>

#include "operations/list.hpp"
#include "problem/parts.hpp"
#include "strop/conv.hpp"
#include "strop/plan.hpp"

namespace strop {
namespace {

void describe_window(const auto& conv, detail::Parts& parts) {
  parts.integers("stride", conv.stride);
  parts.integers("padding", conv.padding);
  parts.integers("padding_after", conv.padding_after);
  parts.integers("dilation", conv.dilation);
  parts.integer("groups", conv.groups, 1);
  parts.flag("tf32", conv.tf32);
}

void describe_layer(const auto& conv, detail::Parts& parts) {
  parts.tensor("x", conv.x);
  parts.tensor("w", conv.w);
  parts.optional("scale", conv.epilogue.scale);
  parts.optional("bias", conv.epilogue.bias);
  parts.optional("residual", conv.epilogue.residual);
  parts.optional("y", conv.y);
  parts.activation(conv.epilogue.activation, conv.epilogue.slope);
  parts.flag("residual_after_activation", conv.epilogue.residual_after_activation);
  describe_window(conv, parts);
}

}  // namespace

void Conv::describe(detail::Parts& parts) const {
  parts.operation("conv");
  describe_layer(*this, parts);
}

void ConvTranspose::describe(detail::Parts& parts) const {
  parts.operation("conv_transpose");
  parts.integers("output_padding", output_padding);
  describe_layer(*this, parts);
}

void ConvBackwardData::describe(detail::Parts& parts) const {
  parts.operation("conv_backward_data");
  parts.tensor("dy", dy);
  parts.tensor("w", w);
  parts.tensor("dx", dx);
  describe_window(*this, parts);
}

void ConvBackwardWeight::describe(detail::Parts& parts) const {
  parts.operation("conv_backward_weight");
  parts.tensor("dy", dy);
  parts.tensor("x", x);
  parts.tensor("dw", dw);
  describe_window(*this, parts);
}

Tensor Conv::output() const { return detail::output_of(detail::Front(*this)); }
Tensor ConvTranspose::output() const { return detail::output_of(detail::Front(*this)); }

Conv::operator Problem() const { return detail::make_problem(*this); }
ConvTranspose::operator Problem() const { return detail::make_problem(*this); }
ConvBackwardData::operator Problem() const { return detail::make_problem(*this); }
ConvBackwardWeight::operator Problem() const { return detail::make_problem(*this); }

void Plan::run(const ConvArguments& arguments, void* workspace, Stream stream) const {
  const auto& [x, w, scale, bias, residual, y, prepared] = arguments;
  const auto operands =
      std::to_array<Binding>({{"x", x}, {"w", w}, {"scale", scale}, {"bias", bias}, {"residual", residual}, {"y", y}});
  run(Arguments{operands, {}, prepared}, workspace, stream);
}

void Plan::run(const ConvBackwardDataArguments& arguments, void* workspace, Stream stream) const {
  const auto& [dy, w, dx, prepared] = arguments;
  run(Arguments{std::to_array<Binding>({{"dy", dy}, {"w", w}, {"dx", dx}}), {}, prepared}, workspace, stream);
}

void Plan::run(const ConvBackwardWeightArguments& arguments, void* workspace, Stream stream) const {
  const auto& [dy, x, dw] = arguments;
  run(Arguments{std::to_array<Binding>({{"dy", dy}, {"x", x}, {"dw", dw}})}, workspace, stream);
}

}  // namespace strop
