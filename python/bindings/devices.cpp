#include "bindings.hpp"

namespace strop::python {
namespace {

void on_progress(const Progress& /*progress*/) {
  const nb::gil_scoped_acquire locked;
  check_for_interrupt();
}

void bind_options(nb::module_& module) {
  nb::enum_<Select>(module, "Select")
      .value("auto", Select::automatic)
      .value("heuristic", Select::heuristic)
      .value("priority", Select::priority)
      .value("tune", Select::tune);
  nb::enum_<Engines>(module, "Engines")
      .value("all", Engines::all)
      .value("native", Engines::native)
      .value("vendor", Engines::vendor);
  nb::class_<PlanOptions>(module, "PlanOptions")
      .def("__init__", [](PlanOptions* self) { new (self) PlanOptions{.progress = on_progress}; })
      .def_rw("select", &PlanOptions::select)
      .def_rw("kernel", &PlanOptions::kernel)
      .def("keep_to", [](PlanOptions& self, std::string_view json) { self.kernel_set = KernelSet::from_json(json); })
      .def_rw("engines", &PlanOptions::engines)
      .def_rw("workspace_limit", &PlanOptions::workspace_limit)
      .def_rw("allow_nondeterministic", &PlanOptions::allow_nondeterministic)
      .def_rw("allow_unstable", &PlanOptions::allow_unstable)
      .def_rw("strict_nonfinite", &PlanOptions::strict_nonfinite)
      .def_rw("budget", &PlanOptions::budget);
}

std::vector<std::string> ranked_names(const Device& device, const Problem& problem, const PlanOptions& options) {
  std::vector<std::string> names;
  for (const Ranked& ranked : device.explain(problem, options).ranking) names.push_back(ranked.candidate.name());
  return names;
}

}  // namespace

void bind_devices(nb::module_& module) {
  bind_options(module);
  nb::class_<Plan>(module, "Plan").def_prop_ro("kernel", [](const Plan& self) { return self.candidate().name(); });

  nb::class_<Device>(module, "Device")
      .def_prop_ro("id", &Device::id)
      .def_prop_ro("model", [](const Device& self) { return self.target().model; })
      .def("can_compile", &Device::can_compile, WithoutGil())
      .def(
          "plan",
          [](const Device& self, const Problem& problem, const PlanOptions& options) {
            return self.plan(problem, options);
          },
          WithoutGil())
      .def(
          "compile",
          [](const Device& self, const Problem& problem, const PlanOptions& options) {
            self.compile(problem, options);
          },
          WithoutGil())
      .def("ranking", ranked_names, WithoutGil())
      .def(
          "benchmark", [](const Device& self, const std::vector<Plan>& plans) { return self.benchmark(plans); },
          WithoutGil())
      .def(
          "synchronize", [](const Device& self, std::uintptr_t stream) { self.synchronize(pointer_at(stream)); },
          "stream"_a = 0, WithoutGil());

  nb::class_<FamilyInfo>(module, "Family")
      .def_ro("name", &FamilyInfo::name)
      .def_ro("platform", &FamilyInfo::platform)
      .def_prop_ro("engine", [](const FamilyInfo& self) { return name_of(self.engine); })
      .def_ro("operations", &FamilyInfo::operations);

  nb::class_<Context>(module, "Context")
      .def(
          "__init__",
          [](Context* self, const std::optional<std::filesystem::path>& database) {
            new (self) Context({.database = database});
          },
          "database"_a.none())
      .def("devices", &Context::devices, WithoutGil())
      .def("device", &Context::device, WithoutGil())
      .def("default_device", &Context::default_device, WithoutGil())
      .def_prop_ro("families", [](const Context& self) { return self.registry().families; })
      .def_prop_ro("database_path", &Context::database_path);
}

}  // namespace strop::python
