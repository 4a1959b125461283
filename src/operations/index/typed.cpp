#include "operations/list.hpp"
#include "problem/parts.hpp"
#include "strop/index.hpp"
#include "strop/plan.hpp"
#include "strop/plugin/index.hpp"

namespace strop {

void Gather::describe(detail::Parts& parts) const {
  parts.operation("gather");
  parts.tensor("x", x);
  parts.tensor("indices", indices);
  parts.optional("y", y);
  parts.integer("axis", axis, 0);
  parts.flag("elements", elements);
}

void Scatter::describe(detail::Parts& parts) const {
  parts.operation("scatter");
  parts.tensor("x", x);
  parts.tensor("indices", indices);
  parts.tensor("updates", updates);
  parts.optional("y", y);
  parts.integer("axis", axis, 0);
}

void Pad::describe(detail::Parts& parts) const {
  parts.operation("pad");
  parts.tensor("x", x);
  parts.optional("y", y);
  parts.integers("before", before);
  parts.integers("after", after);
  parts.attribute("mode", {}, detail::name_in(plugin::border_names, mode));
  parts.scalar("value", value);
}

void Range::describe(detail::Parts& parts) const {
  parts.operation("range");
  parts.optional("y", y);
  parts.integers("count", {&count, 1});
  parts.integer("start", start, 0);
  parts.integer("step", step, 1);
}

void Cumsum::describe(detail::Parts& parts) const {
  parts.operation("cumsum");
  parts.tensor("x", x);
  parts.optional("y", y);
  parts.integer("axis", axis, -1);
}

Tensor Gather::output() const { return detail::output_of(detail::Front(*this)); }
Tensor Scatter::output() const { return detail::output_of(detail::Front(*this)); }
Tensor Pad::output() const { return detail::output_of(detail::Front(*this)); }
Tensor Range::output() const { return detail::output_of(detail::Front(*this)); }
Tensor Cumsum::output() const { return detail::output_of(detail::Front(*this)); }

Gather::operator Problem() const { return detail::make_problem(*this); }
Scatter::operator Problem() const { return detail::make_problem(*this); }
Pad::operator Problem() const { return detail::make_problem(*this); }
Range::operator Problem() const { return detail::make_problem(*this); }
Cumsum::operator Problem() const { return detail::make_problem(*this); }

void Plan::run(const IndexArguments& arguments, void* workspace, Stream stream) const {
  const auto& [x, indices, updates, y] = arguments;
  const auto operands = std::to_array<Binding>({{"x", x}, {"indices", indices}, {"updates", updates}, {"y", y}});
  run(Arguments{operands}, workspace, stream);
}

}  // namespace strop
