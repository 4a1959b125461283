#include <array>

#include "operations/list.hpp"
#include "problem/parts.hpp"
#include "strop/plan.hpp"
#include "strop/rms_norm.hpp"

namespace strop {

void RmsNorm::describe(detail::Parts& parts) const {
  parts.operation("rms_norm");
  parts.tensor("x", x);
  parts.optional("weight", weight);
  parts.optional("y", y);
  parts.optional("inverse_deviation", inverse_deviation);
  parts.scalar("eps", eps);
}

Tensor RmsNorm::output() const { return detail::output_of(detail::Front(*this)); }

RmsNorm::operator Problem() const { return detail::make_problem(*this); }

void Plan::run(const RmsNormArguments& arguments, void* workspace, Stream stream) const {
  const auto& [x, weight, y, inverse] = arguments;
  const auto operands =
      std::to_array<Binding>({{"x", x}, {"weight", weight}, {"y", y}, {"inverse_deviation", inverse}});
  run(Arguments{operands}, workspace, stream);
}

}  // namespace strop
