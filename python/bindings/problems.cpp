#include "bindings.hpp"

namespace strop::python {
namespace {

using MaybeTensor = std::optional<Tensor>;

/// A problem, and its outputs as the caller sees them.
using Described = std::pair<Problem, std::vector<Tensor>>;

template <class Enum, std::size_t N>
void bind_names(nb::module_& module, const char* name, const std::array<std::string_view, N>& names) {
  nb::enum_<Enum> values(module, name);
  for (std::size_t index = 0; index < N; ++index) values.value(names[index].data(), static_cast<Enum>(index));
}

Epilogue epilogue_of(const MaybeTensor& scale, const MaybeTensor& bias, const MaybeTensor& residual,
                     Activation activation, float slope, bool residual_after_activation) {
  const auto operand = [](const MaybeTensor& tensor) { return tensor ? EpilogueOperand(*tensor) : EpilogueOperand(); };
  return {operand(scale), operand(bias), operand(residual), activation, slope, residual_after_activation};
}

template <class Convolution>
Convolution windowed(Convolution conv, const ConvNode& window, bool tf32) {
  conv.stride = window.stride;
  conv.padding = window.padding;
  conv.padding_after = window.padding_after;
  conv.dilation = window.dilation;
  conv.groups = window.groups;
  conv.tf32 = tf32;
  if constexpr (std::is_same_v<Convolution, ConvTranspose>) conv.output_padding = window.output_padding;
  return conv;
}

template <class Convolution>
Described layer(const Tensor& x, const Tensor& w, const MaybeTensor& y, const ConvNode& window,
                const Epilogue& epilogue, bool tf32) {
  const auto conv = windowed(Convolution{.x = x, .w = w, .y = y, .epilogue = epilogue}, window, tf32);
  return {conv, {conv.output()}};
}

template <class Gradient>
Described gradient(const Tensor& dy, const Tensor& other, const Tensor& result, const ConvNode& window, bool tf32) {
  return {windowed(Gradient{dy, other, result}, window, tf32), {result}};
}

Described product(const Tensor& a, const Tensor& b, const MaybeTensor& c, const MaybeTensor& d, float alpha,
                  std::optional<float> beta, const Epilogue& epilogue, bool tf32) {
  const Gemm gemm{a, b, c, d, alpha, beta, epilogue, tf32};
  return {gemm, {gemm.output()}};
}

Problem merge_of(const Tensor& keys1, const Tensor& keys2, const MaybeTensor& values1, const MaybeTensor& values2,
                 const MaybeTensor& keys, const MaybeTensor& values, bool descending) {
  return Merge{keys1, keys2, values1, values2, keys, values, descending};
}

}  // namespace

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
  module.def("row_major", row_major).def("channels_last", channels_last);

  nb::class_<Problem>(module, "Problem")
      .def_prop_ro("operation", &Problem::operation)
      .def_prop_ro("key", &Problem::key)
      .def_prop_ro("flops", &Problem::flops)
      .def_prop_ro("least_bytes", &Problem::least_bytes)
      .def("has", [](const Problem& self, std::string_view operand) { return self.find(operand) != nullptr; });

  nb::class_<ConvNode>(module, "Window")
      .def(nb::init<std::string, Dims, Dims, Dims, Dims, Dims, std::int64_t>(), "name"_a, "stride"_a, "padding"_a,
           "padding_after"_a, "output_padding"_a, "dilation"_a, "groups"_a);
  nb::class_<Epilogue>(module, "Epilogue").doc() = "Made by `epilogue`.";
  module.def("epilogue", epilogue_of, "scale"_a.none(), "bias"_a.none(), "residual"_a.none(), "activation"_a, "slope"_a,
             "residual_after_activation"_a);

  module.def("conv", layer<Conv>, "x"_a, "w"_a, "y"_a.none(), "window"_a, "epilogue"_a, "tf32"_a);
  module.def("conv_transpose", layer<ConvTranspose>, "x"_a, "w"_a, "y"_a.none(), "window"_a, "epilogue"_a, "tf32"_a);
  module.def("merge", merge_of, "keys1"_a, "keys2"_a, "values1"_a.none(), "values2"_a.none(), "keys"_a.none(),
             "values"_a.none(), "descending"_a);
  module.def("conv_backward_data", gradient<ConvBackwardData>);
  module.def("conv_backward_weight", gradient<ConvBackwardWeight>);
  module.def("gemm", product, "a"_a, "b"_a, "c"_a.none(), "d"_a.none(), "alpha"_a, "beta"_a.none(), "epilogue"_a,
             "tf32"_a);
}

}  // namespace strop::python
