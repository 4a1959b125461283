// An ONNX file's nodes and weights, with its names resolved and its branches in the same lists.
#pragma once

#include "formats/mapped_file.hpp"
#include "graph/model/constants.hpp"
#include "strop/model.hpp"

namespace strop::formats::onnx {

/// A place among a network's `wires`.
using WireIndex = std::size_t;

inline constexpr std::size_t none = SIZE_MAX;

struct Weight {
  std::string name;
  detail::StoredArray array{};
  std::string fault{};  ///< Why no node can read it.
};

struct NodeAttribute {
  std::string name;
  Dims integers{};
  std::vector<float> reals{};
  std::string text{};
  std::size_t weight = none;
  std::vector<WireIndex> results{};  ///< Of a branch.
};

struct Node {
  std::string op{}, domain{}, name{};
  std::vector<WireIndex> inputs{}, outputs{};  ///< `none` for one that is left out.
  std::vector<NodeAttribute> attributes{};

  const NodeAttribute* attribute(std::string_view wanted) const;
};

/// A tensor between nodes. One of these gives it.
struct Wire {
  std::string name;
  std::size_t node = none, weight = none, input = none;
};

struct Network {
  std::int64_t opset = 0;
  std::vector<ModelTensor> inputs{}, outputs{};
  std::vector<WireIndex> results{};  ///< For the outputs.
  std::vector<Wire> wires{};
  std::vector<Node> nodes{};
  std::vector<Weight> weights{};  ///< In the file's order.
  std::string fault{};            ///< Of an input's or an output's type. Missing operators are told first.
};

/// Where the values lie that a file does not hold itself.
struct Elsewhere {
  std::function<SharedBytes(const std::string& location)> file{};
  /// For a skeleton, by a weight's place and name.
  std::function<detail::StoredArray(std::size_t index, const std::string& name)> weight{};
};

Network parse_network(const SharedBytes& bytes, const Elsewhere& elsewhere);

/// The same file with only the names of its weights.
std::string skeleton_of(std::string_view bytes);

/// Refuses a shape that these values do not fill.
detail::StoredArray stored_array(DType dtype, Dims shape, const SharedBytes& values, std::string_view name);

/// Nothing for one that Strop lacks.
std::optional<DType> dtype_of(std::int64_t onnx_type);
std::string name_of_type(std::int64_t onnx_type);

}  // namespace strop::formats::onnx
