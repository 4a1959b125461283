#include "cpu/nest.hpp"

namespace strop::cpu {

Nest::Nest(Contraction given) : problem(std::move(given)) {
  const auto take_rows = [&](std::size_t dim, const Axis& axis, std::int64_t stride) {
    rows[dim] = axis.size;
    image_steps[dim] = axis.a / stride;
    out_steps[dim] = axis.out;
    addend_steps[dim] = axis.addend;
  };
  const std::size_t count = problem.windows.size();
  take_rows(count == 0 ? 3 : 0, problem.rows.front(), 1);
  if (count == 0) windows[2].input = rows[3];
  for (std::size_t index = 0; index < count; ++index) {
    const std::size_t dim = 3 - count + index;
    windows[dim] = problem.windows[index];
    take_rows(dim + 1, problem.rows[index + 1], windows[dim].stride);
    depth[dim] = problem.depth[index].size;
    b_steps[dim] = problem.depth[index].b;
  }
  depth[3] = problem.depth.back().size;
  channel_step = problem.depth.back().a;
  b_steps[3] = problem.depth.back().b;
}

bool Nest::stays_inside() const {
  for (int dim = 0; dim < 3; ++dim) {
    const auto [input, stride, padding, dilation] = windows[dim];
    if (padding > 0 || (rows[dim + 1] - 1) * stride + (depth[dim] - 1) * dilation - padding >= input) return false;
  }
  return true;
}

bool Nest::is_inside(const Quad& row, const Quad& tap) const {
  for (int dim = 0; dim < 3; ++dim) {
    const std::int64_t pixel = windows[dim].pixel(row[dim + 1], tap[dim]);
    if (pixel < 0 || pixel >= windows[dim].input) return false;
  }
  return true;
}

}  // namespace strop::cpu
