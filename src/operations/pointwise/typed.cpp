#include <array>

#include "operations/list.hpp"
#include "problem/parts.hpp"
#include "strop/plan.hpp"
#include "strop/pointwise.hpp"

namespace strop {

void Pointwise::describe(detail::Parts& parts) const {
  parts.operation("pointwise");
  parts.tensor("x", x);
  parts.optional("scale", scale);
  parts.optional("variance", variance);
  parts.optional("bias", bias);
  parts.optional("out", out);
  parts.scalar("alpha", alpha);
  parts.scalar("epsilon", epsilon);
  parts.activation(activation, slope);
}

Tensor Pointwise::output() const { return detail::output_of(detail::Front(*this)); }

Pointwise::operator Problem() const { return detail::make_problem(*this); }

void Plan::run(const PointwiseArguments& arguments, void* workspace, Stream stream) const {
  const auto& [x, scale, variance, bias, out] = arguments;
  const auto operands =
      std::to_array<Binding>({{"x", x}, {"scale", scale}, {"variance", variance}, {"bias", bias}, {"out", out}});
  run(Arguments{operands}, workspace, stream);
}

}  // namespace strop
