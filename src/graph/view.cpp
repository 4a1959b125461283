#include "graph/view.hpp"

#include <numeric>

#include "problem/dimensions.hpp"
#include "problem/fail.hpp"
#include "problem/layout.hpp"
#include "strop/names.hpp"

namespace strop::detail {
namespace {

std::size_t axis_of(const GraphNode& node, const Dims& shape) {
  return axis_in({node.type->name, "x"}, shape, node.settings.integer("axis", 0));
}

Dims new_shape(const GraphNode& node, const Tensor& source) {
  const Dims given = node.settings.integers("shape");
  const std::int64_t count = element_count(source);
  Dims shape = given;
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    const std::int64_t others = element_count({f32, shape});
    *open = others == 0 ? -1 : count / others;
  }
  if (std::ranges::count(shape, -1) != 0 || element_count({f32, shape}) != count)
    reject("the shape {} cannot hold the {} elements of {}", given, count, source.shape);
  return shape;
}

/// From the innermost dimension outwards, the new sizes use up runs of the old ones that lie at even distances.
std::optional<Window> reshaped(const Tensor& source, const Dims& shape) {
  Tensor tensor = row_major(source.dtype, shape);
  if (element_count(source) == 0) return Window{tensor};
  std::size_t old_dim = source.shape.size();
  std::int64_t left = 1;
  std::int64_t stride = 1;
  for (std::size_t dim = shape.size(); dim-- > 0;) {
    while (left % shape[dim] != 0) {
      if (source.shape[--old_dim] == 1) continue;
      if (left == 1) stride = source.strides[old_dim];
      if (source.strides[old_dim] != stride * left) return std::nullopt;
      left *= source.shape[old_dim];
    }
    tensor.strides[dim] = stride;
    stride *= shape[dim];
    left /= shape[dim];
  }
  return Window{tensor};
}

Dims order_of(const GraphNode& node, const Dims& shape) {
  Dims order = node.settings.integers("order");
  Dims all(shape.size());
  std::iota(all.begin(), all.end(), 0);
  for (std::int64_t& dim : order) dim += dim < 0 ? std::ssize(shape) : 0;
  if (!std::ranges::is_permutation(order, all))
    reject("order is {}, but must name each of the {} dimensions once", node.settings.integers("order"), shape.size());
  return order;
}

Window part_of(const Tensor& source, std::size_t axis, std::int64_t begin, std::int64_t size, std::int64_t step) {
  Window window{{source.dtype, source.shape, source.strides}};
  window.tensor.shape[axis] = size;
  if (size > 1) window.tensor.strides[axis] *= step;
  if (element_count(window.tensor) != 0) window.offset = begin * source.strides[axis];
  return window;
}

Window sliced(const GraphNode& node, const Tensor& source) {
  const std::size_t axis = axis_of(node, source.shape);
  const std::int64_t size = source.shape[axis];
  const auto bound = [&](const char* name, std::int64_t fallback) {
    const std::int64_t index = node.settings.integer(name, fallback);
    return std::clamp<std::int64_t>(index < 0 ? index + size : index, 0, size);
  };
  const std::int64_t step = node.settings.integer("step", 1);
  if (step < 1) reject("step is {}, but must be at least 1", step);
  const std::int64_t span = bound("end", size) - bound("begin", 0);
  return part_of(source, axis, bound("begin", 0), span > 0 ? (span - 1) / step + 1 : 0, step);
}

Window flipped(const GraphNode& node, const Tensor& source) {
  Window window{{source.dtype, source.shape, source.strides}};
  for (const std::int64_t given : node.settings.integers("axes")) {
    const std::size_t axis = axis_in({"flip", "x"}, source.shape, given);
    if (element_count(source) != 0) window.offset += (source.shape[axis] - 1) * window.tensor.strides[axis];
    window.tensor.strides[axis] *= -1;
  }
  return window;
}

Tensor concatenated(const GraphNode& node, std::span<const GraphNode> nodes) {
  const GraphNode& first = nodes[node.operands[0]];
  const std::size_t axis = axis_of(node, first.tensor.shape);
  Dims shape = first.tensor.shape;
  shape[axis] = 0;
  for (const std::size_t index : node.operands) {
    const Tensor& piece = nodes[index].tensor;
    Dims others = piece.shape;
    if (others.size() == shape.size()) others[axis] = shape[axis];
    if (others != shape)
      reject("{} has shape {}, but {} has {}", nodes[index].name(), piece.shape, first.name(), first.tensor.shape);
    if (__builtin_add_overflow(shape[axis], piece.shape[axis], &shape[axis])) reject("its size overflows 64 bits");
  }
  return packed_in_order_of(first.tensor, std::move(shape));
}

}  // namespace

Tensor view_tensor(const GraphNode& node, std::span<const GraphNode> nodes) {
  if (node.is("concatenate")) return concatenated(node, nodes);
  const Tensor& source = nodes[node.operands[0]].tensor;
  const std::optional<Window> view = view_of(node, source);
  return view ? view->tensor : row_major(source.dtype, new_shape(node, source));
}

std::optional<Window> view_of(const GraphNode& node, const Tensor& source) {
  if (node.is("reshape")) return reshaped(source, new_shape(node, source));
  if (node.is("slice")) return sliced(node, source);
  if (node.is("flip")) return flipped(node, source);
  if (node.is("expand"))
    return Window{
        broadcast({"expand", "x"}, {source.dtype, source.shape, source.strides}, node.settings.integers("shape"))};
  Window window{{source.dtype}};
  for (const std::int64_t dim : order_of(node, source.shape)) {
    window.tensor.shape.push_back(source.shape[dim]);
    window.tensor.strides.push_back(source.strides[dim]);
  }
  return window;
}

std::vector<std::optional<Window>> sources_of(const GraphNode& node, std::span<const GraphNode> nodes,
                                              const Tensor& result) {
  const Dims& shape = nodes[node.operands[0]].tensor.shape;
  if (node.is("reshape")) return {reshaped(result, shape)};
  if (node.is("slice") || node.is("expand") || node.is("flip")) return {std::nullopt};
  if (node.is("transpose")) {
    Window window{{result.dtype, shape, result.strides}};
    const Dims order = order_of(node, shape);
    for (std::size_t dim = 0; dim < order.size(); ++dim) window.tensor.strides[order[dim]] = result.strides[dim];
    return {window};
  }
  const std::size_t axis = axis_of(node, shape);
  std::vector<std::optional<Window>> pieces;
  for (std::int64_t begin = 0; const std::size_t index : node.operands) {
    pieces.emplace_back(part_of(result, axis, begin, nodes[index].tensor.shape[axis], 1));
    begin += nodes[index].tensor.shape[axis];
  }
  return pieces;
}

Dims repeats_of(const GraphNode& resize, const Tensor& source) {
  if (resize.settings.word("mode") == "linear") return {};
  Dims factors;
  for (std::size_t dim = 2; dim < source.shape.size(); ++dim) {
    if (resize.tensor.shape[dim] % source.shape[dim] != 0) return {};
    factors.push_back(resize.tensor.shape[dim] / source.shape[dim]);
  }
  return factors;
}

}  // namespace strop::detail
