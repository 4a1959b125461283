// From a network to a graph.
#pragma once

#include "formats/onnx/network.hpp"
#include "graph/model/state.hpp"

namespace strop::formats::onnx {

class Translator {
 public:
  /// Refuses a cycle, and in one error all the operators that Strop lacks. It finds the inputs that steer.
  explicit Translator(Network network);

  const Network& network() const { return network_; }

  detail::ModelGraph graph(std::span<const Tensor> inputs, const HostArrays& steering,
                           const ModelOptions& options) const;

 private:
  Network network_;
  std::vector<std::size_t> order_;  ///< Of the nodes that the outputs need whichever way their branches go.
};

}  // namespace strop::formats::onnx
