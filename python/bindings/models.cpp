#include "array.hpp"

namespace strop::python {
namespace {

/// By name: packed, row-major arrays on the CPU.
HostArrays copied(const nb::dict& arrays) {
  HostArrays copies;
  for (const auto& [name, array] : arrays) {
    const ArrayView view(array);
    const Tensor tensor = view.tensor();
    const auto* const first = static_cast<const std::byte*>(view.data());
    copies[nb::cast<std::string>(name)] = {
        tensor.dtype, tensor.shape, {first, first + element_count(tensor) * size_of(tensor.dtype)}};
  }
  return copies;
}

ModelPlan plan_for(const Model& model, const std::vector<Tensor>& inputs, const nb::dict& steering,
                   const std::optional<PlanOptions>& tuning) {
  const HostArrays values = copied(steering);
  const UnlockedCall call;
  return tuning ? model.tune(inputs, values, tuning) : model.plan(inputs, values);
}

/// Gives each output's tensor and bytes.
nb::dict run_from_host(const Model& model, const nb::dict& arrays) {
  const HostArrays inputs = copied(arrays);
  const HostArrays outputs = [&] {
    const UnlockedCall call;
    return model.run(inputs);
  }();
  nb::dict results;
  for (const auto& [name, array] : outputs)
    results[name.c_str()] =
        nb::make_tuple(row_major(array.dtype, array.shape), nb::bytearray(array.bytes.data(), array.bytes.size()));
  return results;
}

void run_plan(const ModelPlan& plan, const std::vector<std::uintptr_t>& addresses, std::uintptr_t workspace,
              std::uintptr_t stream) {
  std::vector<void*> pointers(addresses.size());
  std::ranges::transform(addresses, pointers.begin(), pointer_at);
  const std::size_t inputs = pointers.size() - plan.outputs().size();
  plan.run(std::span(pointers).first(inputs), std::span(pointers).subspan(inputs), pointer_at(workspace),
           pointer_at(stream));
}

template <class Element>
std::vector<Element> listed(std::span<const Element> all) {
  return {all.begin(), all.end()};
}

}  // namespace

void bind_models(nb::module_& module) {
  nb::class_<ModelTensor>(module, "ModelTensor")
      .def_ro("name", &ModelTensor::name)
      .def_ro("dtype", &ModelTensor::dtype)
      .def_ro("shape", &ModelTensor::shape)
      .def_ro("dimensions", &ModelTensor::dimensions)
      .def_ro("steers", &ModelTensor::steers);
  nb::class_<ModelPlan>(module, "ModelPlan")
      .def_prop_ro("outputs", [](const ModelPlan& self) { return listed(self.outputs()); })
      .def_prop_ro("workspace_bytes", &ModelPlan::workspace_bytes)
      .def_prop_ro("graph", &ModelPlan::graph)
      .def("run", run_plan, WithoutGil());
  nb::class_<Model>(module, "Model")
      .def_static(
          "load",
          [](const std::filesystem::path& file, const Device& device, std::optional<DType> dtype, bool tf32,
             const PlanOptions& options) {
            return Model::load(file, device, {dtype, tf32, options});
          },
          "file"_a, "device"_a, "dtype"_a.none(), "tf32"_a, "options"_a, WithoutGil())
      .def("save", &Model::save, WithoutGil())
      .def_prop_ro("inputs", [](const Model& self) { return listed(self.inputs()); })
      .def_prop_ro("outputs", [](const Model& self) { return listed(self.outputs()); })
      .def("plan", plan_for, "inputs"_a, "steering"_a, "tuning"_a.none())
      .def("run_from_host", run_from_host);
}

}  // namespace strop::python
