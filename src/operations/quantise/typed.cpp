#include <array>

#include "operations/list.hpp"
#include "problem/parts.hpp"
#include "strop/plan.hpp"
#include "strop/quantise.hpp"

namespace strop {

void Quantise::describe(detail::Parts& parts) const {
  parts.operation("quantise");
  parts.tensor("x", x);
  parts.optional("scale", scale);
  parts.optional("y", y);
  parts.optional("y_scale", y_scale);
  parts.attribute("to", {}, name_of(to));
  parts.integers("block", block);
}

Tensor Quantise::output() const { return detail::output_of(detail::Front(*this)); }

Quantise::operator Problem() const { return detail::make_problem(*this); }

void Plan::run(const QuantiseArguments& arguments, void* workspace, Stream stream) const {
  const auto& [x, scale, y, y_scale] = arguments;
  run(Arguments{std::to_array<Binding>({{"x", x}, {"scale", scale}, {"y", y}, {"y_scale", y_scale}})}, workspace,
      stream);
}

}  // namespace strop
