// The path of a repeated call. The package describes a call once, as a recipe; this finds it again and follows it.
#include "array.hpp"

namespace strop::python {
namespace {

constexpr std::size_t most_arrays = 8;
constexpr std::size_t most_recipes = 4096;

using Views = std::array<ArrayView, most_arrays>;

/// All that stays the same between calls on like arrays. The plan is left to the library's cache, which follows tuning.
struct Recipe {
  Device device;
  Problem problem;
  PlanOptions options;
  std::vector<std::string> operands;   ///< For each of the call's arrays; empty where the problem does not use it.
  std::vector<nb::object> allocators;  ///< For each of the last arrays, the outputs; None where it is given or unused.
  nb::object workspace;                ///< Takes a size in bytes, and gives an array.
  nb::object stream;                   ///< Gives the current stream; None on the CPU.
  nb::object finish;                   ///< Has the last word on each output; may be None.

  nb::object follow(const nb::tuple& arrays, Views& views) const {
    const std::size_t first_output = operands.size() - allocators.size();
    std::array<nb::object, most_arrays> outputs;
    std::array<Binding, most_arrays> bindings;
    std::size_t output_count = 0;
    std::size_t binding_count = 0;
    for (std::size_t slot = 0; slot < operands.size(); ++slot) {
      if (operands[slot].empty()) continue;
      if (slot >= first_output) {
        const nb::object& allocate = allocators[slot - first_output];
        const nb::object& output = outputs[output_count++] = allocate.is_none() ? nb::object(arrays[slot]) : allocate();
        if (!allocate.is_none()) views[slot] = ArrayView(output);
      }
      bindings[binding_count++] = {operands[slot], views[slot].data()};
    }

    const nb::object scratch = run({std::span(bindings).first(binding_count)});
    if (!finish.is_none()) {
      for (nb::object& output : std::span(outputs).first(output_count)) output = finish(output);
    }
    return output_count == 1 ? outputs[0] : nb::make_tuple(outputs[0], outputs[1]);
  }

  /// Returns the workspace, which a framework without ordered memory needs until `finish` has waited.
  nb::object run(const Arguments& arguments) const {
    PlanOptions current = options;
    if (!stream.is_none()) current.stream = pointer_at(nb::cast<std::uintptr_t>(stream()));
    nb::object scratch;
    void* scratch_data = nullptr;
    const nb::gil_scoped_release unlocked;
    const Plan plan = device.plan(problem, current);
    if (const std::size_t bytes = plan.workspace_bytes(); bytes != 0) {
      const nb::gil_scoped_acquire locked;
      scratch = workspace(bytes);
      scratch_data = ArrayView(scratch).data();
    }
    plan.run(arguments, scratch_data, current.stream);
    return scratch;
  }
};

class Launcher {
 public:
  explicit Launcher(nb::callable make_recipe) : make_recipe_(std::move(make_recipe)) {}

  /// `arrays` ends with the outputs, of which there are `output_count`. `settings` must be hashable.
  nb::object launch(const nb::tuple& arrays, std::size_t output_count, const nb::tuple& settings) {
    Views views;
    const nb::tuple key = nb::make_tuple(sign(arrays, output_count, settings, views), settings);
    nb::object recipe = nb::borrow(PyDict_GetItemWithError(recipes_.ptr(), key.ptr()));
    if (!recipe.is_valid()) {
      if (PyErr_Occurred() != nullptr) throw nb::python_error();
      recipe = make_recipe_(arrays, settings);
      if (recipes_.size() >= most_recipes) recipes_.clear();
      recipes_[key] = recipe;
    }
    return nb::cast<const Recipe&>(recipe).follow(arrays, views);
  }

 private:
  nb::bytes sign(const nb::tuple& arrays, std::size_t output_count, const nb::tuple& settings, Views& views) const try {
    std::vector<std::int64_t> signature;
    signature.reserve(96);
    for (std::size_t slot = 0; slot < arrays.size(); ++slot) {
      const nb::handle array = arrays[slot];
      signature.push_back(reinterpret_cast<std::intptr_t>(array.type().ptr()));
      if (array.is_none()) continue;
      const bool written = slot + output_count >= arrays.size();
      views.at(slot) = ArrayView(array, written ? ArrayView::Access::write : ArrayView::Access::read);
      views[slot].sign(signature);
    }
    return nb::bytes(signature.data(), std::span(signature).size_bytes());
  } catch (const std::exception&) {
    make_recipe_(arrays, settings);  // It meets the same fault, and knows the array's name.
    throw;
  }

  nb::callable make_recipe_;
  nb::dict recipes_;
};

}  // namespace

void bind_launcher(nb::module_& module) {
  nb::class_<Recipe>(module, "Recipe")
      .def(nb::init<Device, Problem, PlanOptions, std::vector<std::string>, std::vector<nb::object>, nb::object,
                    nb::object, nb::object>(),
           "device"_a, "problem"_a, "options"_a, "operands"_a, "allocators"_a, "workspace"_a, "stream"_a.none(),
           "finish"_a.none());
  nb::class_<Launcher>(module, "Launcher").def(nb::init<nb::callable>()).def("launch", &Launcher::launch);
}

}  // namespace strop::python
