#include <array>

#include "operations/list.hpp"
#include "problem/parts.hpp"
#include "strop/norm.hpp"
#include "strop/plan.hpp"

namespace strop {
namespace {

void describe_norm(const auto& norm, detail::Parts& parts) {
  parts.tensor("x", norm.x);
  parts.optional("residual", norm.residual);
  parts.optional("weight", norm.weight);
  parts.optional("y", norm.y);
  parts.optional("sum", norm.sum);
  parts.scalar("eps", norm.eps);
}

}  // namespace

void RmsNorm::describe(detail::Parts& parts) const {
  parts.operation("rms_norm");
  describe_norm(*this, parts);
  parts.optional("inverse_deviation", inverse_deviation);
}

void LayerNorm::describe(detail::Parts& parts) const {
  parts.operation("layer_norm");
  describe_norm(*this, parts);
  parts.optional("bias", bias);
}

void GroupNorm::describe(detail::Parts& parts) const {
  parts.operation("group_norm");
  describe_norm(*this, parts);
  parts.optional("bias", bias);
  parts.integer("groups", groups, 1);
  parts.activation(activation, slope);
}

void Softmax::describe(detail::Parts& parts) const {
  parts.operation("softmax");
  parts.tensor("x", x);
  parts.optional("y", y);
  parts.integer("axis", axis, -1);
  parts.flag("log", log);
}

Tensor RmsNorm::output() const { return detail::output_of(detail::Front(*this)); }
Tensor LayerNorm::output() const { return detail::output_of(detail::Front(*this)); }
Tensor GroupNorm::output() const { return detail::output_of(detail::Front(*this)); }
Tensor Softmax::output() const { return detail::output_of(detail::Front(*this)); }

RmsNorm::operator Problem() const { return detail::make_problem(*this); }
LayerNorm::operator Problem() const { return detail::make_problem(*this); }
GroupNorm::operator Problem() const { return detail::make_problem(*this); }
Softmax::operator Problem() const { return detail::make_problem(*this); }

void Plan::run(const NormArguments& arguments, void* workspace, Stream stream) const {
  const auto& [x, residual, weight, bias, y, sum, inverse] = arguments;
  const auto operands = std::to_array<Binding>({{"x", x},
                                                {"residual", residual},
                                                {"weight", weight},
                                                {"bias", bias},
                                                {"y", y},
                                                {"sum", sum},
                                                {"inverse_deviation", inverse}});
  run(Arguments{operands}, workspace, stream);
}

}  // namespace strop
