// Users' own kernels, as `strop.tune_kernel` describes them.
#include <nanobind/ndarray.h>
#include <nanobind/stl/tuple.h>

#include "bindings.hpp"
#include "tune/script.hpp"

namespace strop::python {
namespace {

using detail::Script;
using HostBytes = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using ChangedBytes = nb::ndarray<std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using ScriptScalars = std::map<std::string, double>;

std::span<const std::byte> span_of(const HostBytes& array) {
  return std::as_bytes(std::span(array.data(), array.size()));
}

/// A spec and its script, with the arrays that they view. `variant` gives the fields of a `Script::Variant`.
class ScriptedKernel {
 public:
  ScriptedKernel(std::string name, std::filesystem::path path, std::string language, std::vector<std::string> options,
                 std::vector<std::string> sizes, const std::string& stamp, Space space, nb::callable variant)
      : spec_{.name = std::move(name),
              .source = std::move(path),
              .language = std::move(language),
              .compiler_options = std::move(options),
              .constants = {{"script", stamp}},
              .problem_size = std::move(sizes),
              .launches = {{.kernel_name = spec_.name,
                            .problem_size = {"1"},
                            .arguments = std::vector<std::string>()}}},
        variant_(std::move(variant)),
        script_{std::move(space), 0, {}, [this](std::size_t point) {
                  using Fields =
                      std::tuple<std::string, std::vector<std::string>, std::string, Dims, Dims, std::int64_t>;
                  const nb::gil_scoped_acquire locked;
                  return std::make_from_tuple<Script::Variant>(nb::cast<Fields>(call_back(variant_, nb::int_(point))));
                }} {}
  ScriptedKernel(const ScriptedKernel&) = delete;
  ScriptedKernel& operator=(const ScriptedKernel&) = delete;

  void add_scalar(const std::string& name, std::string type, std::string value) {
    spec_.arguments.push_back({.name = name, .type = std::move(type), .value = std::move(value)});
    spec_.launches[0].arguments.value().push_back(name);
  }

  /// A `symbol` goes to constant memory, and is no parameter.
  void add_array(const std::string& name, std::string type, std::size_t count, bool symbol) {
    spec_.arguments.push_back({.name = name,
                               .type = std::move(type),
                               .size = std::to_string(count),
                               .output = !symbol,
                               .constant_memory = symbol});
    if (!symbol) spec_.launches[0].arguments.value().push_back(name);
    script_.arrays[name] = {};
  }

  void fill(const std::string& name, const HostBytes& data, const std::optional<HostBytes>& answer, bool checked,
            std::optional<double> atol, std::optional<double> rtol) {
    script_.arrays.at(name) = {span_of(kept_.emplace_back(data)),
                               answer ? span_of(kept_.emplace_back(*answer)) : std::span<const std::byte>(), checked,
                               atol, rtol};
  }

  std::map<std::size_t, Measurement> tune(const Device& device, PlanOptions options, std::string_view strategy,
                                          std::uint64_t seed, std::size_t reference, const nb::callable& known,
                                          const nb::callable& cost, bool is_time) const {
    Script script = script_;
    script.reference = reference;
    script.steering = {[&known](std::size_t point) {
                         const nb::gil_scoped_acquire locked;
                         return nb::cast<std::optional<double>>(call_back(known, nb::int_(point)));
                       },
                       [&cost](std::size_t point, const Measurement& measurement) {
                         const nb::gil_scoped_acquire locked;
                         return nb::cast<double>(call_back(cost, nb::make_tuple(point, Measurement(measurement))));
                       },
                       is_time};
    options.strategy = parse_strategy(strategy).value();
    options.seed = seed;
    return tune_script(device, spec_, script, options);
  }

  Plan plan(const Device& device) const { return plan_script(device, spec_, script_); }

 private:
  KernelSpec spec_;
  nb::callable variant_;
  Script script_;
  std::vector<HostBytes> kept_;
};

void run_script(const Plan& plan, const std::map<std::string, std::uintptr_t>& addresses, const ScriptScalars& values,
                std::uintptr_t stream) {
  std::vector<Binding> arrays;
  arrays.reserve(addresses.size());
  for (const auto& [name, address] : addresses) arrays.push_back({name, pointer_at(address)});
  std::vector<Scalar> scalars;
  scalars.reserve(values.size());
  for (const auto& [name, value] : values) scalars.push_back({name, value});
  plan.run(Arguments{arrays, scalars}, nullptr, pointer_at(stream));
}

/// The arrays go to the device and come back.
void run_script_from_host(const Device& device, const Plan& plan, const std::map<std::string, ChangedBytes>& arrays,
                          const ScriptScalars& values) {
  std::map<std::string, Buffer> buffers;
  std::map<std::string, std::uintptr_t> addresses;
  for (const auto& [name, array] : arrays) {
    Buffer& buffer = buffers[name] = device.allocate(array.size());
    buffer.upload(array.data(), array.size());
    addresses[name] = reinterpret_cast<std::uintptr_t>(buffer.data());
  }
  run_script(plan, addresses, values, 0);
  device.synchronize();
  for (const auto& [name, array] : arrays) buffers[name].download(array.data(), array.size());
}

}  // namespace

void bind_scripts(nb::module_& module) {
  nb::class_<ScriptedKernel>(module, "ScriptedKernel")
      .def(nb::init<std::string, std::filesystem::path, std::string, std::vector<std::string>, std::vector<std::string>,
                    const std::string&, Space, nb::callable>())
      .def("add_scalar", &ScriptedKernel::add_scalar)
      .def("add_array", &ScriptedKernel::add_array)
      .def("fill", &ScriptedKernel::fill, "name"_a, "data"_a, "answer"_a.none(), "checked"_a, "atol"_a.none(),
           "rtol"_a.none())
      .def("tune", &ScriptedKernel::tune, WithoutGil())
      .def("plan", &ScriptedKernel::plan, WithoutGil());
  module.def("run_script", run_script, WithoutGil()).def("run_script_from_host", run_script_from_host, WithoutGil());
}

}  // namespace strop::python
