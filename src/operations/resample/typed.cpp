#include "operations/list.hpp"
#include "problem/parts.hpp"
#include "strop/plugin/resample.hpp"
#include "strop/resample.hpp"

namespace strop {

void Pool::describe(detail::Parts& parts) const {
  parts.operation("pool");
  parts.tensor("x", x);
  parts.optional("y", y);
  parts.attribute("function", {}, detail::name_in(plugin::pooling_names, function));
  parts.integers("window", window);
  parts.integers("stride", stride);
  parts.integers("padding", padding);
  parts.integers("padding_after", padding_after);
  parts.integers("dilation", dilation);
  parts.flag("ceil_mode", ceil_mode);
  parts.flag("count_padding", count_padding);
  parts.integers("size", size);
}

void Resize::describe(detail::Parts& parts) const {
  parts.operation("resize");
  parts.tensor("x", x);
  parts.optional("y", y);
  parts.integers("size", size);
  parts.attribute("mode", {}, detail::name_in(plugin::interpolation_names, mode));
  parts.flag("align_corners", align_corners);
}

Tensor Pool::output() const { return detail::output_of(detail::Front(*this)); }
Tensor Resize::output() const { return detail::output_of(detail::Front(*this)); }

Pool::operator Problem() const { return detail::make_problem(*this); }
Resize::operator Problem() const { return detail::make_problem(*this); }

}  // namespace strop
