#include "bindings.hpp"

namespace strop::python {
namespace {

using Addresses = std::unordered_map<TensorId, std::uintptr_t>;

Pointers pointers_at(const Addresses& addresses) {
  Pointers pointers;
  for (const auto& [id, address] : addresses) pointers[id] = pointer_at(address);
  return pointers;
}

void bind_description(nb::module_& module) {
  nb::enum_<Layout>(module, "Layout")
      .value("row_major", Layout::row_major)
      .value("column_major", Layout::column_major)
      .value("channels_last", Layout::channels_last);
  nb::class_<Graph>(module, "Graph")
      .def("__init__", [](Graph* self, bool tf32) { new (self) Graph(GraphOptions{.tf32 = tf32}); })
      .def("input", nb::overload_cast<std::string, const Tensor&>(&Graph::input))
      .def(
          "output",
          [](Graph& self, TensorId result, const std::string& name, std::optional<DType> dtype,
             std::optional<Layout> layout) { self.output(result, {.name = name, .dtype = dtype, .layout = layout}); },
          "result"_a, "name"_a, "dtype"_a.none(), "layout"_a.none())
      .def("node", [](Graph& self, const std::string& op, const std::vector<std::optional<TensorId>>& operands,
                      const Settings& settings) { return self.node(description_of(op, settings), operands); })
      .def("elementwise", [](Graph& self, const std::string& function,
                             const std::vector<TensorId>& operands) { return self.elementwise(function, operands); })
      .def("split", &Graph::split)
      .def("inputs", &Graph::inputs)
      .def("outputs", &Graph::outputs)
      .def("name", &Graph::name)
      .def("tensor", &Graph::tensor)
      .def("to_json", &Graph::to_json)
      .def_static("from_json", &Graph::from_json);
}

}  // namespace

void bind_graphs(nb::module_& module) {
  bind_description(module);
  nb::class_<GraphPlan>(module, "GraphPlan")
      .def_static(
          "build",
          [](const Graph& graph, const Device& device, const PlanOptions& options, bool fuse) {
            return graph.build(device, options, fuse ? Fusion::on : Fusion::off);
          },
          WithoutGil())
      .def_static("from_json", &GraphPlan::from_json, WithoutGil())
      .def("to_json", &GraphPlan::to_json)
      .def("explain", &GraphPlan::explain)
      .def_prop_ro("graph", &GraphPlan::graph)
      .def_prop_ro("launches", &GraphPlan::launches)
      .def_prop_ro("workspace_bytes", &GraphPlan::workspace_bytes)
      .def_prop_ro("prepared_bytes", &GraphPlan::prepared_bytes)
      .def(
          "prepare",
          [](const GraphPlan& self, const Addresses& addresses, std::uintptr_t buffer, std::uintptr_t stream) {
            return self.prepare(pointers_at(addresses), pointer_at(buffer), pointer_at(stream));
          },
          WithoutGil())
      .def(
          "execute",
          [](const GraphPlan& self, const Addresses& addresses, std::uintptr_t workspace, std::uintptr_t stream) {
            self.execute(pointers_at(addresses), pointer_at(workspace), pointer_at(stream));
          },
          WithoutGil());
}

}  // namespace strop::python
