// What stands behind a `Model`: a source of graphs, and the plans that have been made of them.
#pragma once

#include <list>

#include "graph/built_graph.hpp"
#include "graph/model/constants.hpp"
#include "graph/runner.hpp"
#include "strop/model.hpp"

namespace strop::detail {

/// A model at one set of sizes. Its lists are in the model's order.
struct ModelGraph {
  Graph graph;
  std::vector<std::optional<TensorId>> inputs{};  ///< Nothing for one that steers.
  std::vector<TensorId> outputs{};
  std::map<TensorId, Constant> constants{};
};

class ModelSource {
 public:
  virtual ~ModelSource() = default;

  virtual std::span<const ModelTensor> inputs() const = 0;
  virtual std::span<const ModelTensor> outputs() const = 0;
  virtual ModelGraph graph(std::span<const Tensor> inputs, const HostArrays& steering) const = 0;
  /// The kernels that were saved for an instance's key, if they suit the device.
  virtual Saved saved(const std::string& key, const Device& device) const = 0;
  /// Of the inputs of the instance that was saved last.
  virtual std::optional<std::vector<Dims>> saved_shapes() const = 0;
};

struct ModelInstance {
  std::string key;
  bool is_tuned;
  std::vector<Tensor> inputs, outputs;
  std::vector<std::size_t> read;  ///< The inputs that the runner takes.
  GraphPlan plan;
  std::unique_ptr<GraphRunner> runner;
};

class ModelState {
 public:
  ModelState(std::shared_ptr<const ModelSource> source, Device device, ModelOptions options)
      : source_(std::move(source)), device_(std::move(device)), options_(std::move(options)) {}

  const ModelSource& source() const { return *source_; }
  const Device& device() const { return device_; }
  const ModelOptions& options() const { return options_; }

  /// Refuses inputs that the model does not take, and gives them with their strides.
  std::vector<Tensor> checked(std::span<const Tensor> inputs, const HostArrays& steering) const;
  std::shared_ptr<ModelInstance> instance(std::span<const Tensor> given, const HostArrays& steering,
                                          const PlanOptions& options);
  /// The latest first.
  std::vector<std::shared_ptr<ModelInstance>> instances() const;

  /// Memory of at least this size, which `recycle` keeps for the next run.
  Buffer borrow(std::size_t bytes);
  void recycle(Buffer buffer);

 private:
  std::shared_ptr<ModelInstance> build(std::string key, std::vector<Tensor> inputs, const HostArrays& steering,
                                       const PlanOptions& options);

  std::shared_ptr<const ModelSource> source_;
  Device device_;
  ModelOptions options_;
  ConstantStore constants_;
  mutable std::mutex mutex_;
  std::list<std::shared_ptr<ModelInstance>> instances_;
  std::vector<Buffer> spare_;
};

}  // namespace strop::detail
