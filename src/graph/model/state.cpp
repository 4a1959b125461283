#include "graph/model/state.hpp"

#include "problem/fail.hpp"
#include "problem/layout.hpp"
#include "runtime/digest.hpp"
#include "strop/names.hpp"

namespace strop::detail {
namespace {

std::string declared_shape(const ModelTensor& tensor) {
  std::vector<std::string> sizes = tensor.dimensions;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim].empty()) sizes[dim] = tensor.shape[dim] < 0 ? "any" : std::to_string(tensor.shape[dim]);
  }
  return fmt::format("[{}]", fmt::join(sizes, ", "));
}

}  // namespace

// Exporters often give one name to dimensions that differ, so those are not held to be equal.
std::vector<Tensor> ModelState::checked(std::span<const Tensor> inputs, const HostArrays& steering) const {
  const std::span<const ModelTensor> declared = source_->inputs();
  if (inputs.size() != declared.size())
    reject("model: it has {} inputs, but is given {}", declared.size(), inputs.size());
  std::vector<Tensor> tensors;
  for (const ModelTensor& wanted : declared) {
    Tensor& given = tensors.emplace_back(validated_of_any_type({"model", wanted.name}, inputs[tensors.size()]));
    given.constant = false;
    if (given.dtype != wanted.dtype && (wanted.dtype != f32 || given.dtype != options_.dtype))
      reject("model: {} has type {}, but must be {}", wanted.name, name_of(given.dtype), name_of(wanted.dtype));
    const auto fits = [](std::int64_t size, std::int64_t other) { return other < 0 || size == other; };
    if (!std::ranges::equal(given.shape, wanted.shape, fits))
      reject("model: {} has shape {}, but must have {}", wanted.name, given.shape, declared_shape(wanted));
    const auto values = steering.find(wanted.name);
    if (wanted.steers && (values == steering.end() || values->second.dtype != given.dtype ||
                          std::ssize(values->second.bytes) != element_count(given) * size_of(given.dtype)))
      reject("model: the values of {} decide shapes or branches, so a plan needs them", wanted.name);
  }
  return tensors;
}

std::shared_ptr<ModelInstance> ModelState::build(std::string key, std::vector<Tensor> inputs,
                                                 const HostArrays& steering, const PlanOptions& options) {
  const bool tunes = options.select == Select::tune;
  const ModelGraph made = source_->graph(inputs, steering);
  const Saved saved = tunes || !options_.use_saved_kernels ? Saved() : source_->saved(key, device_);
  auto [plan, constants] =
      constants_.prepare(build_graph(made.graph, device_, options, Fusion::on, saved), made.constants);

  std::vector<std::size_t> read;
  std::vector<TensorId> changing;
  for (std::size_t at = 0; at < made.inputs.size(); ++at) {
    if (const std::optional<TensorId> id = made.inputs[at]) read.push_back(at), changing.push_back(*id);
  }
  std::vector<Tensor> outputs;
  outputs.reserve(made.outputs.size());
  for (const TensorId id : made.outputs) outputs.push_back(made.graph.tensor(changing.emplace_back(id)));
  auto runner = std::make_unique<GraphRunner>(device_, plan, std::move(changing), std::move(constants));
  return std::make_shared<ModelInstance>(ModelInstance{std::move(key), tunes, std::move(inputs), std::move(outputs),
                                                       std::move(read), plan, std::move(runner)});
}

std::shared_ptr<ModelInstance> ModelState::instance(std::span<const Tensor> given, const HostArrays& steering,
                                                    const PlanOptions& options) {
  constexpr std::size_t most_instances = 64;
  std::vector<Tensor> inputs = checked(given, steering);
  std::string key;
  for (std::size_t at = 0; const ModelTensor& declared : source_->inputs()) {
    Tensor tensor = inputs[at++];
    canonicalize(tensor);
    key += fmt::format("{}{}{}{} ", name_of(tensor.dtype), tensor.shape, tensor.strides, tensor.alignment);
    if (!declared.steers) continue;
    const std::span<const char> values = steering.at(declared.name).values<char>();
    key += digest({values.data(), values.size()});
  }
  {
    const std::scoped_lock lock(mutex_);
    const auto found =
        std::ranges::find(instances_, key, [](const auto& each) -> const std::string& { return each->key; });
    if (found != instances_.end() && ((*found)->is_tuned || options.select != Select::tune)) {
      instances_.splice(instances_.begin(), instances_, found);
      return instances_.front();
    }
  }
  std::shared_ptr<ModelInstance> made = build(std::move(key), std::move(inputs), steering, options);
  const std::scoped_lock lock(mutex_);
  std::size_t count = 1;
  instances_.remove_if([&](const std::shared_ptr<ModelInstance>& each) {
    return !each->runner->is_captured() && (each->key == made->key || ++count > most_instances);
  });
  return instances_.emplace_front(std::move(made));
}

std::vector<std::shared_ptr<ModelInstance>> ModelState::instances() const {
  const std::scoped_lock lock(mutex_);
  return {instances_.begin(), instances_.end()};
}

Buffer ModelState::borrow(std::size_t bytes) {
  Buffer buffer;
  if (const std::scoped_lock lock(mutex_); !spare_.empty()) {
    buffer = std::move(spare_.back());
    spare_.pop_back();
  }
  if (buffer.size() >= bytes) return buffer;
  buffer = {};
  return device_.allocate(bytes);
}

void ModelState::recycle(Buffer buffer) {
  const std::scoped_lock lock(mutex_);
  spare_.push_back(std::move(buffer));
}

}  // namespace strop::detail
