#include "graph/node.hpp"

#include <cmath>

#include "operations/conv/geometry.hpp"
#include "problem/fail.hpp"
#include "problem/layout.hpp"
#include "strop/conv.hpp"
#include "strop/gemm.hpp"
#include "strop/names.hpp"
#include "strop/pointwise.hpp"

namespace strop::detail {
namespace {

template <class Convolution>
Convolution with_window(Convolution conv, const ConvNode& window, bool tf32 = false) {
  conv.stride = window.stride;
  conv.padding = window.padding;
  conv.padding_after = window.padding_after;
  conv.dilation = window.dilation;
  conv.groups = window.groups;
  conv.tf32 = tf32;
  if constexpr (std::is_same_v<Convolution, ConvTranspose>) {
    conv.output_padding = window.output_padding;
  } else if (!window.output_padding.empty()) {
    reject("output_padding is {}, but only a transposed convolution has one", window.output_padding);
  }
  return conv;
}

void check_batch_norm(const GraphNode& node, std::span<const GraphNode> nodes) {
  const GraphNode& x = nodes[node.operands[0]];
  if (x.tensor.shape.size() < 2) reject("{} has shape {}, but needs N and C", x.name(), x.tensor.shape);
  const std::int64_t channels = x.tensor.shape[1];
  for (const std::size_t index : std::span(node.operands).subspan(1)) {
    const Tensor& vector = nodes[index].tensor;
    const auto long_sides = std::ssize(vector.shape) - std::ranges::count(vector.shape, 1);
    if (element_count(vector) != channels || long_sides > 1) {
      reject("{} has shape {}, but needs one value for each of the {} channels of {}", nodes[index].name(),
             vector.shape, channels, x.name());
    }
  }
  if (node.epsilon < 0 || !std::isfinite(node.epsilon)) {
    reject("epsilon is {}, but must be finite and not negative", node.epsilon);
  }
}

/// What the node gives where nothing is declared.
Tensor natural_tensor(const GraphNode& node, std::span<const GraphNode> nodes) {
  const auto operand = [&](std::size_t index) -> const Tensor& { return nodes[node.operands[index]].tensor; };
  switch (node.kind) {
    case NodeKind::input: return {f32, node.declared.shape};
    case NodeKind::conv: return with_window(Conv{operand(0), operand(1)}, node.window).output();
    case NodeKind::conv_transpose: return with_window(ConvTranspose{operand(0), operand(1)}, node.window).output();
    case NodeKind::conv_backward_data:
    case NodeKind::conv_backward_weight:
      if (operand(0).shape.size() < 3) reject("dy has shape {}, but needs N, C and a spatial size", operand(0).shape);
      return packed_like(operand(0), node.gradient_shape);
    case NodeKind::matmul: return Gemm{operand(0), operand(1)}.output();
    case NodeKind::add:
    case NodeKind::multiply: return Pointwise{.x = operand(0), .bias = operand(1)}.output();
    case NodeKind::batch_norm: check_batch_norm(node, nodes); break;
    case NodeKind::activation:
      static_cast<void>(Problem(Pointwise{.x = operand(0), .activation = node.activation, .slope = node.slope}));
      break;
  }
  return Pointwise{.x = operand(0)}.output();
}

Dims strides_of(Role role, Layout layout, const Dims& shape) {
  switch (layout) {
    case Layout::row_major: return row_major(f32, shape).strides;
    case Layout::column_major: return column_major(f32, shape).strides;
    case Layout::channels_last: return channels_last(f32, shape).strides;
  }
  reject("graph: {} has the layout {}, which names none", role.name, static_cast<int>(layout));
}

Tensor as_declared(const GraphNode& node, Tensor tensor, const GraphOptions& options) {
  const TensorSpec& declared = node.declared;
  const Role role{"graph", node.name()};
  const bool input = node.kind == NodeKind::input;
  if (!declared.shape.empty() && declared.shape != tensor.shape) {
    reject("graph: {} is declared with shape {}, but has {}", role.name, declared.shape, tensor.shape);
  }
  if (declared.layout && !declared.strides.empty()) reject("graph: {} has both strides and a layout", role.name);
  if (declared.constant && !input) reject("graph: {} is an output, so it cannot be constant", role.name);

  if (options.dtype) tensor.dtype = *options.dtype;
  if (options.intermediate_dtype && !input && !node.output) tensor.dtype = *options.intermediate_dtype;
  if (declared.dtype) tensor.dtype = *declared.dtype;
  if (!declared.strides.empty()) tensor.strides = declared.strides;
  tensor.alignment = declared.alignment;
  tensor.constant = declared.constant;
  tensor = validated(role, std::move(tensor));
  if (declared.layout) tensor.strides = strides_of(role, *declared.layout, tensor.shape);
  if (!input) require_distinct_elements(role, tensor);
  return tensor;
}

}  // namespace

std::string_view GraphNode::operation() const {
  return kind == NodeKind::activation ? name_of(activation) : name_in(node_kind_names, kind);
}

Problem product_problem(const GraphNode& node, const Tensor& first, const Tensor& second, const Tensor& result,
                        Epilogue epilogue, bool tf32) {
  switch (node.kind) {
    case NodeKind::conv:
      return with_window(Conv{.x = first, .w = second, .y = result, .epilogue = epilogue}, node.window, tf32);
    case NodeKind::conv_transpose:
      return with_window(ConvTranspose{.x = first, .w = second, .y = result, .epilogue = epilogue}, node.window, tf32);
    case NodeKind::conv_backward_data: return with_window(ConvBackwardData{first, second, result}, node.window, tf32);
    case NodeKind::conv_backward_weight:
      return with_window(ConvBackwardWeight{first, second, result}, node.window, tf32);
    default:
      const EpilogueOperand addend = std::exchange(epilogue.residual, {});
      return Gemm{.a = first, .b = second, .c = addend.tensor(), .d = result, .epilogue = epilogue, .tf32 = tf32};
  }
}

Tensor infer_tensor(const GraphNode& node, std::span<const GraphNode> nodes, const GraphOptions& options) {
  const auto naming_operands = [&](auto step) {
    try {
      return step();
    } catch (const Error& error) {
      std::vector<std::string_view> names;
      names.reserve(node.operands.size());
      for (const std::size_t index : node.operands) names.emplace_back(nodes[index].name());
      reject("graph: {} = {}({}): {}", node.name(), node.operation(), fmt::join(names, ", "), error.what());
    }
  };
  Tensor tensor = as_declared(node, naming_operands([&] { return natural_tensor(node, nodes); }), options);
  if (node.is_product()) {
    const Tensor& first = nodes[node.operands[0]].tensor;
    const Tensor& second = nodes[node.operands[1]].tensor;
    naming_operands([&] { return product_problem(node, first, second, tensor, {}, false); });
  }
  return tensor;
}

}  // namespace strop::detail
