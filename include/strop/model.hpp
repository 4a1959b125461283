// A whole network with its weights, from an ONNX file or a saved model.
#pragma once

#include <filesystem>
#include <map>

#include "strop/graph.hpp"

namespace strop {

/// Packed and row-major, in the host's memory.
struct HostArray {
  DType dtype = f32;
  Dims shape{};
  std::vector<std::byte> bytes{};

  template <class Element>
  static HostArray of(DType dtype, Dims shape, const std::vector<Element>& values) {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
    return {dtype, std::move(shape), {bytes.begin(), bytes.end()}};
  }

  template <class Element>
  std::span<const Element> values() const {
    return {reinterpret_cast<const Element*>(bytes.data()), bytes.size() / sizeof(Element)};
  }
};

using HostArrays = std::map<std::string, HostArray>;

/// An input or an output, as the file declares it.
struct ModelTensor {
  std::string name;
  DType dtype = f32;
  Dims shape{};                           ///< -1 where any size will do.
  std::vector<std::string> dimensions{};  ///< Their names, which may be empty.
  bool steers = false;                    ///< Its values decide shapes or branches, so a plan is made for them.
};

struct ModelOptions {
  /// f16 or bf16 converts an f32 model. Its outputs stay f32, and its inputs may have either type.
  std::optional<DType> dtype{};
  bool tf32 = false;
  PlanOptions plan{};
  bool use_saved_kernels = true;  ///< At the sizes for which a saved model has them.
};

namespace detail {
struct ModelInstance;
class ModelState;
}  // namespace detail

/// A model at one set of sizes. Cheap to copy and safe to share between threads; it may outlive its model.
class STROP_API ModelPlan {
 public:
  explicit ModelPlan(std::shared_ptr<detail::ModelInstance> instance) : instance_(std::move(instance)) {}

  /// Packed and row-major, in the model's order.
  std::span<const Tensor> outputs() const;
  std::size_t workspace_bytes() const { return graph().workspace_bytes(); }
  /// For its steps, and `explain`.
  const GraphPlan& graph() const;

  /// Enqueues a run, with the device's addresses in the model's order. It allocates no device memory and does not wait,
  /// so a CUDA graph can capture it. Runs at the same time need workspaces of their own.
  void run(std::span<const void* const> inputs, std::span<void* const> outputs, void* workspace,
           Stream stream = nullptr) const;

 private:
  std::shared_ptr<detail::ModelInstance> instance_;
};

/// Cheap to copy and safe to share between threads. It keeps the plans of the latest 64 sets of sizes, which share
/// their weights.
class STROP_API Model {
 public:
  explicit Model(std::shared_ptr<detail::ModelState> state) : state_(std::move(state)) {}

  /// Maps the file, which must not change while the model lives. A saved model's binaries are code: load only trusted
  /// ones.
  static Model load(const std::filesystem::path& file, const Device& device, const ModelOptions& options = {});

  /// One file, with the weights and with the kernels of the sizes that it keeps.
  void save(const std::filesystem::path& file) const;

  std::span<const ModelTensor> inputs() const;
  std::span<const ModelTensor> outputs() const;

  /// Copies the inputs to the device, runs, and waits for the outputs.
  HostArrays run(const HostArrays& inputs) const;

  /// For inputs in the model's order, with any strides. `steering` has the values of those that steer.
  ModelPlan plan(std::span<const Tensor> inputs, const HostArrays& steering = {}) const;
  /// Likewise, but it first searches for each step's fastest kernel, unless it has done so for these sizes.
  ModelPlan tune(std::span<const Tensor> inputs, const HostArrays& steering = {},
                 const std::optional<PlanOptions>& options = {}) const;

  /// What `plan` would build. It needs no device.
  Graph graph(std::span<const Tensor> inputs, const HostArrays& steering = {}) const;

  const detail::ModelState& state() const { return *state_; }

 private:
  std::shared_ptr<detail::ModelState> state_;
};

}  // namespace strop
