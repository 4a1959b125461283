#include "strop/graph.hpp"

#include "graph/built_graph.hpp"
#include "graph/graph_data.hpp"
#include "problem/dimensions.hpp"
#include "problem/fail.hpp"
#include "strop/gemm.hpp"
#include "strop/names.hpp"
#include "strop/norm.hpp"
#include "strop/quantise.hpp"

namespace strop {
namespace {

using detail::Description;

Description conv_settings(const char* op, const ConvNode& node, Dims shape = {}) {
  if (!node.output_padding.empty() && std::string_view(op) != "conv_transpose")
    detail::reject("graph: output_padding is {}, but only a transposed convolution has one", node.output_padding);
  Description settings{op,
                       {},
                       {{"shape", std::move(shape)},
                        {"stride", node.stride},
                        {"padding", node.padding},
                        {"padding_after", node.padding_after},
                        {"output_padding", node.output_padding},
                        {"dilation", node.dilation}}};
  if (node.groups != 1) settings.attributes.push_back({"groups", {node.groups}});
  return settings;
}

Description triangle_settings(const TriangleNode& node, Dims shape = {}) {
  return {
      "triangle", {}, {{"shape", std::move(shape)}, {"upper", {node.upper ? 1 : 0}}, {"diagonal", {node.diagonal}}}};
}

/// The attributes and scalars of a typed struct.
Description settings_of(const auto& typed) {
  Description settings = Description::of(detail::Front(typed));
  settings.operands.clear();
  return settings;
}

Description product_settings(const char* op, Description settings, std::optional<DType> to) {
  settings.operation = op;
  settings.scalars.clear();
  if (to) settings.attributes.push_back({"to", {}, std::string(name_of(*to))});
  return settings;
}

}  // namespace

Graph::Graph() : Graph(GraphOptions{}) {}
Graph::Graph(const GraphOptions& options) : data_(std::make_shared<detail::GraphData>(options)) {}
Graph::Graph(detail::GraphData data) : data_(std::make_shared<detail::GraphData>(std::move(data))) {}

detail::GraphData& Graph::own_data() {
  if (data_.use_count() > 1) data_ = std::make_shared<detail::GraphData>(*data_);
  return *data_;
}

TensorId Graph::input(const TensorSpec& spec) { return own_data().add({.declared = spec}, {}); }

TensorId Graph::input(std::string name, const Tensor& tensor) {
  return input({.name = std::move(name),
                .dtype = tensor.dtype,
                .shape = tensor.shape,
                .strides = tensor.strides,
                .alignment = tensor.alignment,
                .constant = tensor.constant});
}

TensorId Graph::output(TensorId result, const TensorSpec& spec) { return own_data().mark_output(result, spec); }

TensorId Graph::node(Description settings, const std::vector<std::optional<TensorId>>& operands, std::string name) {
  const detail::NodeType* type = detail::find_named(detail::node_types(), settings.operation);
  if (type == nullptr) detail::reject("graph: there is no node '{:.100}'", settings.operation);
  std::vector<TensorId> given;
  std::vector<bool> present;
  for (const std::optional<TensorId>& operand : operands) {
    present.push_back(operand.has_value());
    if (operand) given.push_back(*operand);
  }
  const std::optional<unsigned> skipped = type->skipped_among(present);
  if (!skipped)
    detail::reject("graph: {} takes {}, but is given {} tensors", type->name, fmt::join(type->inputs, ", "),
                   given.size());
  std::erase_if(settings.attributes, [](const Attribute& each) { return each.values.empty() && each.text.empty(); });
  return own_data().add(
      {.type = type, .declared = {.name = std::move(name)}, .settings = std::move(settings), .skipped = *skipped},
      given);
}

TensorId Graph::conv(TensorId x, TensorId w, const ConvNode& node) {
  return this->node(conv_settings("conv", node), {x, w}, node.name);
}

TensorId Graph::conv_transpose(TensorId x, TensorId w, const ConvNode& node) {
  return this->node(conv_settings("conv_transpose", node), {x, w}, node.name);
}

TensorId Graph::conv_backward_data(TensorId dy, TensorId w, Dims x_shape, const ConvNode& node) {
  return this->node(conv_settings("conv_backward_data", node, std::move(x_shape)), {dy, w}, node.name);
}

TensorId Graph::conv_backward_weight(TensorId dy, TensorId x, Dims w_shape, const ConvNode& node) {
  return this->node(conv_settings("conv_backward_weight", node, std::move(w_shape)), {dy, x}, node.name);
}

TensorId Graph::matmul(TensorId a, TensorId b, std::string name) { return node({"matmul"}, {a, b}, std::move(name)); }

TensorId Graph::scaled_matmul(TensorId a, TensorId b, const ScaledMatmulNode& node) {
  Description settings{.attributes = {{"a_block", node.a_block}, {"b_block", node.b_block}}};
  if (node.packed) settings.attributes.push_back({"packed", {1}});
  return this->node(product_settings("scaled_matmul", std::move(settings), node.to),
                    {a, b, node.a_scale, node.b_scale, node.a_zero, node.b_zero}, node.name);
}

TensorId Graph::grouped_matmul(TensorId a, TensorId b, TensorId ends, const GroupedMatmulNode& node) {
  const GroupedGemm gemm{.activation = node.activation, .gated = node.gated, .packed = node.packed};
  return this->node(product_settings("grouped_matmul", settings_of(gemm), node.to),
                    {a, b, ends, node.rows, node.a_scale, node.b_scale, node.b_zero}, node.name);
}

TensorId Graph::quantise(TensorId x, DType to, const QuantiseNode& node) {
  return this->node(settings_of(Quantise{{}, to, node.block}), {x, node.scale}, node.name);
}

TensorId Graph::add(TensorId a, TensorId b, std::string name) { return node({"add"}, {a, b}, std::move(name)); }
TensorId Graph::multiply(TensorId a, TensorId b, std::string name) {
  return node({"multiply"}, {a, b}, std::move(name));
}

TensorId Graph::elementwise(std::string function, const std::vector<TensorId>& operands, std::string name) {
  const detail::NodeType* type = detail::find_named(detail::node_types(), function);
  if (type == nullptr || type->kind != detail::NodeKind::elementwise)
    detail::reject("graph: there is no elementwise node '{:.100}'", function);
  return node({std::move(function)}, {operands.begin(), operands.end()}, std::move(name));
}

TensorId Graph::number(float value, std::string name) {
  return node({.operation = "number", .scalars = {{"value", value}}}, {}, std::move(name));
}

TensorId Graph::cast(TensorId x, DType to, std::string name) {
  return node({"cast", {}, {{"to", {}, std::string(name_of(to))}}}, {x}, std::move(name));
}

TensorId Graph::activation(TensorId x, Activation function, const ActivationNode& node) {
  Description settings{std::string(name_of(function))};
  if (function == leaky_relu) settings.scalars = {{"slope", node.slope}};
  return this->node(std::move(settings), {x}, node.name);
}

TensorId Graph::batch_norm(TensorId x, const BatchNormNode& node) {
  if (!node.scale || !node.bias || !node.mean || !node.variance) {
    detail::reject("graph: the batch norm of {} needs a scale, a bias, a mean and a variance", name(x));
  }
  return this->node({.operation = "batch_norm", .scalars = {{"epsilon", node.epsilon}}},
                    {x, node.scale, node.bias, node.mean, node.variance}, node.name);
}

TensorId Graph::rms_norm(TensorId x, const RmsNormNode& node) {
  return this->node(settings_of(RmsNorm{.eps = node.eps}), {x, node.weight}, node.name);
}

TensorId Graph::layer_norm(TensorId x, const NormNode& node) {
  return this->node(settings_of(LayerNorm{.eps = node.eps}), {x, node.weight, node.bias}, node.name);
}

TensorId Graph::group_norm(TensorId x, std::int64_t groups, const NormNode& node) {
  return this->node(settings_of(GroupNorm{.groups = groups, .eps = node.eps}), {x, node.weight, node.bias}, node.name);
}

TensorId Graph::softmax(TensorId x, const SoftmaxNode& node) {
  return this->node(settings_of(Softmax{{}, node.axis, node.log}), {x}, node.name);
}

TensorId Graph::attention(TensorId q, TensorId k, TensorId v, const AttentionNode& node) {
  return this->node(settings_of(Attention{.causal = node.causal, .scale = node.scale, .window = node.window}),
                    {q, k, v, node.mask, node.lengths, node.pages}, node.name);
}

TensorId Graph::reduce(TensorId x, Reduction function, const ReduceNode& node) {
  return this->node(settings_of(Reduce{{}, function, node.axes, node.keep_dims}), {x}, node.name);
}

TensorId Graph::argmax(TensorId x, const ArgmaxNode& node) {
  return this->node(settings_of(Argmax{{}, node.axis, node.keep_dims}), {x}, node.name);
}

TensorId Graph::pool(TensorId x, Pooling function, const PoolNode& node) {
  const auto& [name, window, stride, padding, after, dilation, ceil_mode, count_padding, size] = node;
  return this->node(
      settings_of(Pool{{}, function, window, stride, padding, after, dilation, ceil_mode, count_padding, size}), {x},
      name);
}

TensorId Graph::resize(TensorId x, Dims size, const ResizeNode& node) {
  return this->node(settings_of(Resize{{}, std::move(size), node.mode, node.align_corners}), {x}, node.name);
}

TensorId Graph::gather(TensorId x, TensorId indices, const GatherNode& node) {
  return this->node(settings_of(Gather{{}, {}, node.axis, node.elements}), {x, indices}, node.name);
}

TensorId Graph::scatter(TensorId x, TensorId indices, TensorId updates, std::int64_t axis, std::string name) {
  return node(settings_of(Scatter{.axis = axis}), {x, indices, updates}, std::move(name));
}

TensorId Graph::pad(TensorId x, const PadNode& node) {
  return this->node(settings_of(Pad{{}, node.before, node.after, node.mode, node.value}), {x}, node.name);
}

TensorId Graph::roll(TensorId x, Dims shifts, Dims axes, std::string name) {
  return node({"roll", {}, {{"shifts", std::move(shifts)}, {"axes", std::move(axes)}}}, {x}, std::move(name));
}

TensorId Graph::range(std::int64_t count, const RangeNode& node) {
  return this->node(settings_of(Range{count, node.start, node.step}), {}, node.name);
}

TensorId Graph::cumsum(TensorId x, std::int64_t axis, std::string name) {
  return node(settings_of(Cumsum{.axis = axis}), {x}, std::move(name));
}

TensorId Graph::triangle(TensorId x, const TriangleNode& node) {
  return this->node(triangle_settings(node), {x}, node.name);
}

TensorId Graph::triangular_mask(std::int64_t rows, std::int64_t columns, const TriangleNode& node) {
  return this->node(triangle_settings(node, {rows, columns}), {}, node.name);
}

TensorId Graph::result(TensorId node, std::string output, std::string name) {
  return this->node({"result", {}, {{"output", {}, std::move(output)}}}, {node}, std::move(name));
}

TensorId Graph::reshape(TensorId x, Dims shape, std::string name) {
  return node({"reshape", {}, {{"shape", std::move(shape)}}}, {x}, std::move(name));
}

TensorId Graph::expand(TensorId x, Dims shape, std::string name) {
  return node({"expand", {}, {{"shape", std::move(shape)}}}, {x}, std::move(name));
}

TensorId Graph::transpose(TensorId x, Dims order, std::string name) {
  return node({"transpose", {}, {{"order", std::move(order)}}}, {x}, std::move(name));
}

TensorId Graph::slice(TensorId x, const SliceNode& node) {
  Description settings{"slice", {}, {{"axis", {node.axis}}, {"begin", {node.begin}}, {"step", {node.step}}}};
  if (node.end != SliceNode().end) settings.attributes.push_back({"end", {node.end}});
  return this->node(std::move(settings), {x}, node.name);
}

std::vector<TensorId> Graph::split(TensorId x, const Dims& sizes, std::int64_t axis) {
  const Dims shape = tensor(x).shape;
  const std::string whole = name(x);
  std::int64_t left = shape[detail::axis_in({"graph: split", whole}, shape, axis)];
  if (!std::ranges::all_of(sizes, [&](std::int64_t size) { return size >= 0 && (left -= size) >= 0; }) || left != 0)
    detail::reject("graph: split: the sizes {} do not add up to axis {} of {}, which has shape {}", sizes, axis, whole,
                   shape);
  std::vector<TensorId> pieces;
  for (std::int64_t begin = 0; const std::int64_t size : sizes) {
    pieces.push_back(slice(x, {.axis = axis, .begin = begin, .end = begin + size}));
    begin += size;
  }
  return pieces;
}

TensorId Graph::flip(TensorId x, Dims axes, std::string name) {
  return node({"flip", {}, {{"axes", std::move(axes)}}}, {x}, std::move(name));
}

TensorId Graph::concatenate(const std::vector<TensorId>& pieces, std::int64_t axis, std::string name) {
  return node({"concatenate", {}, {{"axis", {axis}}}}, {pieces.begin(), pieces.end()}, std::move(name));
}

std::vector<TensorId> Graph::inputs() const {
  std::vector<TensorId> ids;
  for (const detail::GraphNode& node : data_->nodes()) {
    if (node.kind() == detail::NodeKind::input) ids.push_back(*node.declared.id);
  }
  return ids;
}

std::vector<TensorId> Graph::outputs() const {
  std::vector<TensorId> ids;
  for (const detail::GraphNode& node : data_->nodes()) {
    if (node.output) ids.push_back(*node.declared.id);
  }
  return ids;
}

TensorId Graph::id(std::string_view name) const { return *data_->nodes()[data_->index_of(name)].declared.id; }
std::string Graph::name(TensorId id) const { return data_->nodes()[data_->index_of(id)].name(); }
Tensor Graph::tensor(TensorId id) const { return data_->nodes()[data_->index_of(id)].tensor; }

std::vector<GraphStep> Graph::steps(Fusion fusion) const {
  if (fusion == Fusion::off) return detail::schedule_of(*data_, detail::Fusing::nothing).steps;
  return detail::schedule_of(*data_, detail::Fusing::programs, detail::Judge()).steps;
}

GraphPlan Graph::build(const Device& device, const PlanOptions& options, Fusion fusion) const {
  return detail::build_graph(*this, device, options, fusion, {});
}

}  // namespace strop
