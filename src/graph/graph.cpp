#include "strop/graph.hpp"

#include "graph/built_graph.hpp"
#include "graph/graph_data.hpp"
#include "problem/fail.hpp"

namespace strop {
namespace {

using detail::GraphNode;
using detail::NodeKind;

GraphNode named_node(NodeKind kind, std::string name) { return {.kind = kind, .declared = {.name = std::move(name)}}; }

GraphNode conv_node(NodeKind kind, const ConvNode& window, Dims gradient_shape = {}) {
  return {
      .kind = kind, .declared = {.name = window.name}, .window = window, .gradient_shape = std::move(gradient_shape)};
}

}  // namespace

Graph::Graph() : Graph(GraphOptions{}) {}
Graph::Graph(const GraphOptions& options) : data_(std::make_unique<detail::GraphData>(options)) {}
Graph::Graph(detail::GraphData data) : data_(std::make_unique<detail::GraphData>(std::move(data))) {}
Graph::Graph(const Graph& other) : Graph(*other.data_) {}
Graph::~Graph() = default;

Graph& Graph::operator=(const Graph& other) {
  if (this != &other) data_ = std::make_unique<detail::GraphData>(*other.data_);
  return *this;
}

TensorId Graph::input(const TensorSpec& spec) { return data_->add({.declared = spec}, {}); }

TensorId Graph::input(std::string name, const Tensor& tensor) {
  return input({.name = std::move(name),
                .dtype = tensor.dtype,
                .shape = tensor.shape,
                .strides = tensor.strides,
                .alignment = tensor.alignment,
                .constant = tensor.constant});
}

TensorId Graph::output(TensorId result, const TensorSpec& spec) { return data_->mark_output(result, spec); }

TensorId Graph::conv(TensorId x, TensorId w, const ConvNode& node) {
  return data_->add(conv_node(NodeKind::conv, node), std::array{x, w});
}

TensorId Graph::conv_transpose(TensorId x, TensorId w, const ConvNode& node) {
  return data_->add(conv_node(NodeKind::conv_transpose, node), std::array{x, w});
}

TensorId Graph::conv_backward_data(TensorId dy, TensorId w, Dims x_shape, const ConvNode& node) {
  return data_->add(conv_node(NodeKind::conv_backward_data, node, std::move(x_shape)), std::array{dy, w});
}

TensorId Graph::conv_backward_weight(TensorId dy, TensorId x, Dims w_shape, const ConvNode& node) {
  return data_->add(conv_node(NodeKind::conv_backward_weight, node, std::move(w_shape)), std::array{dy, x});
}

TensorId Graph::matmul(TensorId a, TensorId b, std::string name) {
  return data_->add(named_node(NodeKind::matmul, std::move(name)), std::array{a, b});
}

TensorId Graph::add(TensorId a, TensorId b, std::string name) {
  return data_->add(named_node(NodeKind::add, std::move(name)), std::array{a, b});
}

TensorId Graph::multiply(TensorId a, TensorId b, std::string name) {
  return data_->add(named_node(NodeKind::multiply, std::move(name)), std::array{a, b});
}

TensorId Graph::activation(TensorId x, Activation function, const ActivationNode& node) {
  return data_->add(
      {.kind = NodeKind::activation, .declared = {.name = node.name}, .activation = function, .slope = node.slope},
      std::array{x});
}

TensorId Graph::batch_norm(TensorId x, const BatchNormNode& node) {
  if (!node.scale || !node.bias || !node.mean || !node.variance) {
    detail::reject("graph: the batch norm of {} needs a scale, a bias, a mean and a variance", name(x));
  }
  return data_->add({.kind = NodeKind::batch_norm, .declared = {.name = node.name}, .epsilon = node.epsilon},
                    std::array{x, *node.scale, *node.bias, *node.mean, *node.variance});
}

std::vector<TensorId> Graph::inputs() const {
  std::vector<TensorId> ids;
  for (const GraphNode& node : data_->nodes()) {
    if (node.kind == NodeKind::input) ids.push_back(*node.declared.id);
  }
  return ids;
}

std::vector<TensorId> Graph::outputs() const {
  std::vector<TensorId> ids;
  for (const GraphNode& node : data_->nodes()) {
    if (node.output) ids.push_back(*node.declared.id);
  }
  return ids;
}

TensorId Graph::id(std::string_view name) const { return *data_->nodes()[data_->index_of(name)].declared.id; }
std::string Graph::name(TensorId id) const { return data_->nodes()[data_->index_of(id)].name(); }
Tensor Graph::tensor(TensorId id) const { return data_->nodes()[data_->index_of(id)].tensor; }

std::vector<GraphStep> Graph::steps(Fusion fusion) const { return detail::schedule_of(*data_, fusion).steps; }

GraphPlan Graph::build(const Device& device, const PlanOptions& options, Fusion fusion) const {
  return detail::build_graph(*this, device, options, fusion, {});
}

}  // namespace strop
