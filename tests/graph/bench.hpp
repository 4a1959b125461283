// Runs graphs on values from the host.
#pragma once

#include <map>

#include "support/sandbox.hpp"

namespace strop::test {

/// By name, each in row-major order of its logical shape.
using Values = std::map<std::string, std::vector<float>>;

/// From -1 to 1. Inputs whose names start with `variance` are positive, and those with `w` keep a sum's size.
Values random_inputs(const Graph& graph, std::uint64_t seed = 1);

/// A plan's inputs, outputs and workspace on its device. The last two start as NaN, and guard bytes follow each.
class GraphBench {
 public:
  GraphBench(Device device, const GraphPlan& plan, const Values& inputs);

  Pointers& pointers() { return pointers_; }
  void* workspace() const { return workspace_.data(); }
  void write(const std::string& name, const std::vector<float>& values);

  /// Fails the test if guard bytes have changed.
  Values outputs() const;
  /// Prepares, executes and gives the outputs.
  Values run() const;

 private:
  Buffer guarded(std::size_t bytes) const;
  static std::vector<std::byte> contents(const Buffer& buffer);

  Device device_;
  GraphPlan plan_;
  std::map<TensorId, Buffer> buffers_;
  Pointers pointers_;
  Buffer workspace_;
  Buffer prepared_;
};

/// Whether no element is further off than `tolerance` times the largest of its tensor, or of 1.
testing::AssertionResult agree(const Values& actual, const Values& expected, double tolerance);

/// The steps that each run launches, as `conv+add+relu pointwise`: each by the operations of its nodes.
std::string fusion_of(const Graph& graph);

TensorId add_batch_norm(Graph& graph, TensorId x, bool constant = true);

}  // namespace strop::test
