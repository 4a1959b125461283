// One pass over a graph. A rule looks at the old graph and leaves edits, which then make the new one in a single sweep.
#pragma once

#include <functional>

#include "graph/graph_data.hpp"

namespace strop::detail {

/// A node that is not yet added.
GraphNode draft(std::string_view op, std::vector<std::size_t> operands, std::vector<Attribute> attributes = {});

inline GraphNode draft_slice(std::size_t x, std::int64_t axis, std::int64_t begin, std::int64_t count) {
  return draft("slice", {x}, {{"axis", {axis}}, {"begin", {begin}}, {"end", {begin + count}}});
}

/// The new graph as it grows. Its nodes have places of their own.
class GraphWriter {
 public:
  /// The place of a node of the old graph: one before the node that is being edited, or any constant.
  std::size_t operator()(std::size_t old) const { return places_[old]; }
  const Tensor& tensor(std::size_t place) const { return graph_.nodes()[place].tensor; }

  /// A node of the old graph, with its operands in their new places.
  GraphNode copy(std::size_t old) const;

  /// Adds a node that helps the edited one, and gives its place.
  std::size_t add(GraphNode node);
  std::size_t add(GraphNode node, DType dtype);
  std::size_t add(std::string_view op, std::vector<std::size_t> operands, std::vector<Attribute> attributes = {}) {
    return add(draft(op, std::move(operands), std::move(attributes)));
  }
  std::size_t number(float value);
  std::size_t reshape(std::size_t x, Dims shape) { return add("reshape", {x}, {{"shape", std::move(shape)}}); }

 private:
  friend class Rewriting;

  explicit GraphWriter(const GraphData& old);

  const GraphData& old_;
  GraphData graph_;
  std::vector<std::size_t> places_;
  std::string helped_;
  std::size_t helpers_ = 0;
};

class Rewriting {
 public:
  /// Gives the node that takes an old one's place. That has the old one's name and type, and as an output its strides.
  using Edit = std::function<GraphNode(GraphWriter&)>;

  explicit Rewriting(const GraphData& graph);

  std::span<const GraphNode> nodes() const { return graph_.nodes(); }
  const GraphNode& operator[](std::size_t index) const { return nodes()[index]; }
  std::size_t operand(std::size_t index, std::size_t which = 0) const { return nodes()[index].operands[which]; }
  const Tensor& tensor(std::size_t index) const { return nodes()[index].tensor; }

  /// Those on which an output depends, in order.
  const std::vector<std::size_t>& needed() const { return needed_; }
  const std::vector<std::size_t>& readers(std::size_t index) const { return readers_[index]; }
  bool is_constant(std::size_t index) const { return constant_[index]; }
  /// Whether it goes when its one reader does.
  bool is_private(std::size_t index) const { return !nodes()[index].output && readers(index).size() == 1; }

  /// An operation's node as a step would have it, with nothing fused.
  Description problem(std::size_t index) const;
  /// A step that reads these and writes `out`.
  static Description pointwise(const Tensor& out, const Tensor& x, const std::optional<Tensor>& other = {});
  /// The names that these nodes stand for.
  std::vector<std::string> names(std::vector<std::size_t> indices) const;

  /// `absorbed` are the other nodes whose work the new one does.
  void replace(std::size_t index, Edit edit, std::vector<std::size_t> absorbed = {});

  /// Nothing if there is no edit.
  std::optional<GraphData> finish() const;

 private:
  void write(GraphWriter& writer, std::size_t index) const;

  const GraphData& graph_;
  std::vector<std::vector<std::size_t>> readers_;
  std::vector<std::size_t> needed_;
  std::vector<bool> constant_;
  std::map<std::size_t, std::pair<Edit, std::vector<std::size_t>>> edits_;
};

/// Gives an operand of a description this tensor.
void set_operand(Description& description, std::string_view role, Tensor tensor);
void set_attribute(Description& description, Attribute attribute);

}  // namespace strop::detail
