#include "dispatch/dispatcher.hpp"
#include "graph/arena.hpp"
#include "graph/model/state.hpp"
#include "problem/fail.hpp"

namespace strop {

std::span<const Tensor> ModelPlan::outputs() const { return instance_->outputs; }
const GraphPlan& ModelPlan::graph() const { return instance_->plan; }

void ModelPlan::run(std::span<const void* const> inputs, std::span<void* const> outputs, void* workspace,
                    Stream stream) const {
  const detail::ModelInstance& instance = *instance_;
  if (inputs.size() != instance.inputs.size() || outputs.size() != instance.outputs.size()) {
    detail::reject("model: it has {} inputs and {} outputs, but is given {} and {}", instance.inputs.size(),
                   instance.outputs.size(), inputs.size(), outputs.size());
  }
  std::vector<const void*> addresses;
  addresses.reserve(inputs.size() + outputs.size());
  for (const std::size_t at : instance.read) addresses.push_back(inputs[at]);
  addresses.insert(addresses.end(), outputs.begin(), outputs.end());
  instance.runner->run(addresses, workspace, stream);
}

std::span<const ModelTensor> Model::inputs() const { return state_->source().inputs(); }
std::span<const ModelTensor> Model::outputs() const { return state_->source().outputs(); }

ModelPlan Model::plan(std::span<const Tensor> inputs, const HostArrays& steering) const {
  return ModelPlan(state_->instance(inputs, steering, state_->options().plan));
}

ModelPlan Model::tune(std::span<const Tensor> inputs, const HostArrays& steering,
                      const std::optional<PlanOptions>& options) const {
  PlanOptions tuning = options.value_or(state_->options().plan);
  tuning.select = Select::tune;
  return ModelPlan(state_->instance(inputs, steering, tuning));
}

Graph Model::graph(std::span<const Tensor> inputs, const HostArrays& steering) const {
  return state_->source().graph(state_->checked(inputs, steering), steering).graph;
}

HostArrays Model::run(const HostArrays& inputs) const {
  for (const auto& [name, array] : inputs) {
    if (std::ranges::count(this->inputs(), name, &ModelTensor::name) == 0)
      detail::reject("model: it has no input {}", name);
  }
  std::vector<const HostArray*> arrays;
  std::vector<Tensor> tensors;
  for (const ModelTensor& declared : this->inputs()) {
    if (!inputs.contains(declared.name)) detail::reject("model: the input {} is missing", declared.name);
    const HostArray& array = *arrays.emplace_back(&inputs.at(declared.name));
    const std::int64_t bytes = footprint(tensors.emplace_back(row_major(array.dtype, array.shape))).bytes();
    if (std::ssize(array.bytes) != bytes)
      detail::reject("model: {} has {} bytes, but its shape needs {}", declared.name, array.bytes.size(), bytes);
  }
  const ModelPlan ready = plan(tensors, inputs);

  std::vector<std::size_t> offsets{0};
  const auto reserve = [&](std::size_t bytes) {
    constexpr std::size_t unit = detail::Arena::alignment;
    offsets.push_back(offsets.back() + (bytes + unit - 1) / unit * unit);
  };
  for (const HostArray* array : arrays) reserve(array->bytes.size());
  for (const Tensor& output : ready.outputs()) reserve(footprint(output).bytes());
  Buffer memory = state_->borrow(offsets.back() + ready.workspace_bytes());
  std::vector<void*> addresses;
  addresses.reserve(offsets.size());
  for (const std::size_t offset : offsets) addresses.push_back(static_cast<std::byte*>(memory.data()) + offset);

  const detail::Processor& processor = *state_->device().dispatcher().processor();
  const std::shared_ptr<void> stream = processor.create_stream();
  const auto copy = [&](void* to, const void* from, std::size_t bytes) {
    if (bytes != 0) processor.copy(to, from, bytes, stream.get());
  };
  std::size_t next = 0;
  for (const HostArray* array : arrays) copy(addresses[next++], array->bytes.data(), array->bytes.size());
  ready.run(std::span(addresses).first(next), std::span(addresses).subspan(next, outputs().size()), addresses.back(),
            stream.get());
  HostArrays results;
  for (const Tensor& output : ready.outputs()) {
    HostArray& result = results[outputs()[next - arrays.size()].name];
    result = {output.dtype, output.shape, std::vector<std::byte>(footprint(output).bytes())};
    copy(result.bytes.data(), addresses[next++], result.bytes.size());
  }
  processor.synchronize(stream.get());
  state_->recycle(std::move(memory));
  return results;
}

}  // namespace strop
