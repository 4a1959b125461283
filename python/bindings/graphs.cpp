#include "bindings.hpp"
#include "graph/built_graph.hpp"
#include "graph/step.hpp"

namespace strop::python {
namespace {

using Addresses = std::unordered_map<TensorId, std::uintptr_t>;

Pointers pointers_at(const Addresses& addresses) {
  Pointers pointers;
  for (const auto& [id, address] : addresses) pointers[id] = pointer_at(address);
  return pointers;
}

/// Of each step that runs in every call.
std::vector<std::vector<std::string>> fused_nodes(const Graph& graph, const Device& device) {
  std::vector<std::vector<std::string>> nodes;
  for (GraphStep& step : detail::schedule_for(graph, device, {}).steps) {
    if (!step.once) nodes.push_back(std::move(step.nodes));
  }
  return nodes;
}

void compile(const Graph& graph, const Device& device, const PlanOptions& options) {
  for (const GraphStep& step : detail::schedule_for(graph, device, options).steps)
    device.compile(step.problem, detail::options_for(step, options));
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
             std::optional<Layout> layout, const Dims& strides) {
            return self.output(result, {.name = name, .dtype = dtype, .strides = strides, .layout = layout});
          },
          "result"_a, "name"_a = "", "dtype"_a = nb::none(), "layout"_a = nb::none(), "strides"_a = Dims())
      .def(
          "node",
          [](Graph& self, const std::string& op, const std::vector<std::optional<TensorId>>& operands,
             const Settings& settings,
             const std::string& name) { return self.node(description_of(op, settings), operands, name); },
          "op"_a, "operands"_a, "settings"_a, "name"_a = "")
      .def("elementwise", [](Graph& self, const std::string& function,
                             const std::vector<TensorId>& operands) { return self.elementwise(function, operands); })
      .def("split", &Graph::split)
      .def("inputs", &Graph::inputs)
      .def("outputs", &Graph::outputs)
      .def("name", &Graph::name)
      .def("tensor", &Graph::tensor)
      .def("fused_nodes", fused_nodes, WithoutGil())
      .def("compile", compile, WithoutGil())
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
      .def_static(
          "build_region",
          [](const Graph& graph, const Device& device, const PlanOptions& options) {
            return detail::build_graph(graph, device, options, Fusion::on, {}, detail::Limited::each_kernel);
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
