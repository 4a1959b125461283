// A graph's nodes, and the problems that they stand for.
#pragma once

#include <array>

#include "strop/epilogue.hpp"
#include "strop/graph.hpp"

namespace strop::detail {

enum class NodeKind {
  input,
  conv,
  conv_transpose,
  conv_backward_data,
  conv_backward_weight,
  matmul,
  add,
  multiply,
  batch_norm,  ///< Of x, scale, bias, mean and variance.
  activation,
};

/// The names of the kinds before `activation`, whose nodes go by their function's name.
inline constexpr auto node_kind_names =
    std::to_array<std::string_view>({"input", "conv", "conv_transpose", "conv_backward_data", "conv_backward_weight",
                                     "matmul", "add", "multiply", "batch_norm"});

/// A node and its tensor. Settings that its kind does not have keep their defaults.
struct GraphNode {
  NodeKind kind = NodeKind::input;
  TensorSpec declared{};                ///< In a graph, always with a name and an id.
  std::vector<std::size_t> operands{};  ///< Earlier nodes.
  ConvNode window{};
  Dims gradient_shape{};
  Activation activation = Activation::none;
  float slope = 0;
  float epsilon = 0;
  bool output = false;
  Tensor tensor{};  ///< With explicit strides.

  const std::string& name() const { return declared.name; }
  std::string_view operation() const;
  bool is_conv() const { return kind >= NodeKind::conv && kind <= NodeKind::conv_backward_weight; }
  bool is_product() const { return is_conv() || kind == NodeKind::matmul; }
};

/// The problem of a convolution's or a matmul's node. The epilogue holds only what that operation takes.
Problem product_problem(const GraphNode& node, const Tensor& first, const Tensor& second, const Tensor& result,
                        Epilogue epilogue, bool tf32);

/// Checks a node against the earlier ones, and gives its tensor.
Tensor infer_tensor(const GraphNode& node, std::span<const GraphNode> nodes, const GraphOptions& options);

}  // namespace strop::detail
