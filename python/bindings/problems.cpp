#include "bindings.hpp"
#include "operations/list.hpp"

namespace strop::python {
namespace {

/// `True` asks for the usual tensor.
using Tensors = std::map<std::string, std::variant<Tensor, bool>>;

template <class Enum, std::size_t N>
void bind_names(nb::module_& module, const char* name, const std::array<std::string_view, N>& names) {
  nb::enum_<Enum> values(module, name);
  for (std::size_t index = 0; index < N; ++index) values.value(names[index].data(), static_cast<Enum>(index));
}

/// A problem, and its outputs as the caller sees them.
std::pair<Problem, std::vector<Tensor>> describe(const std::string& operation, const Tensors& tensors,
                                                 const Settings& settings) {
  detail::Description description = description_of(operation, settings);
  for (const auto& [name, given] : tensors) {
    if (const Tensor* tensor = std::get_if<Tensor>(&given)) description.operands.push_back({name, *tensor});
    if (std::holds_alternative<bool>(given)) description.usual.push_back(name);
  }
  Problem problem = complete(description);
  std::vector<Tensor> outputs;
  for (const Operand& operand : problem.operands()) {
    if (operand.output) outputs.push_back(description.tensor(operand.name));
  }
  return {std::move(problem), std::move(outputs)};
}

}  // namespace

detail::Description description_of(std::string operation, const Settings& settings) {
  detail::Description description{std::move(operation)};
  for (const auto& [name, value] : settings) {
    if (const auto* text = std::get_if<std::string>(&value)) description.attributes.push_back({name, {}, *text});
    if (const auto* values = std::get_if<Dims>(&value)) description.attributes.push_back({name, *values});
    if (const auto* number = std::get_if<double>(&value)) description.scalars.emplace_back(name, *number);
  }
  return description;
}

void bind_problems(nb::module_& module) {
  bind_names<DType>(module, "DType", detail::dtype_names);
  bind_names<Activation>(module, "Activation", detail::activation_names);

  nb::class_<Tensor>(module, "Tensor")
      .def(nb::init<DType, Dims, Dims, int, bool>(), "dtype"_a, "shape"_a, "strides"_a = Dims(),
           "alignment"_a = full_alignment, "constant"_a = false)
      .def_ro("dtype", &Tensor::dtype)
      .def_ro("shape", &Tensor::shape)
      .def_ro("strides", &Tensor::strides)
      .def_ro("alignment", &Tensor::alignment)
      .def_ro("constant", &Tensor::constant)
      .def_prop_ro("footprint", [](const Tensor& self) {
        const auto [begin, end] = footprint(self);
        return std::pair(begin, end);
      });
  module.def("row_major", row_major).def("channels_last", channels_last).def("describe", describe);

  nb::class_<Problem>(module, "Problem")
      .def_prop_ro("operation", &Problem::operation)
      .def_prop_ro("key", &Problem::key)
      .def_prop_ro("flops", &Problem::flops)
      .def_prop_ro("least_bytes", &Problem::least_bytes)
      .def("has", [](const Problem& self, std::string_view operand) { return self.find(operand) != nullptr; });
}

}  // namespace strop::python
