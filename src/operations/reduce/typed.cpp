#include "operations/list.hpp"
#include "problem/parts.hpp"
#include "strop/plugin/reduce.hpp"
#include "strop/reduce.hpp"

namespace strop {

void Reduce::describe(detail::Parts& parts) const {
  parts.operation("reduce");
  parts.tensor("x", x);
  parts.optional("y", y);
  parts.attribute("function", {}, detail::name_in(plugin::reduction_names, function));
  parts.integers("axes", axes);
  parts.flag("keep_dims", keep_dims);
}

void Argmax::describe(detail::Parts& parts) const {
  parts.operation("argmax");
  parts.tensor("x", x);
  parts.optional("y", y);
  parts.integer("axis", axis, -1);
  parts.flag("keep_dims", keep_dims);
}

Tensor Reduce::output() const { return detail::output_of(detail::Front(*this)); }
Tensor Argmax::output() const { return detail::output_of(detail::Front(*this)); }

Reduce::operator Problem() const { return detail::make_problem(*this); }
Argmax::operator Problem() const { return detail::make_problem(*this); }

}  // namespace strop
