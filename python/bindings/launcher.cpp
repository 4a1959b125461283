// The path of a repeated call. The package describes a call once, as a recipe; this finds it again and follows it.
#include <utility>

#include "array.hpp"

namespace strop::python {
namespace {

constexpr std::size_t most_arrays = 9;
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
    std::optional<PlanOptions> on_stream;
    if (!stream.is_none()) on_stream.emplace(options).stream = pointer_at(nb::cast<std::uintptr_t>(stream()));
    const PlanOptions& current = on_stream ? *on_stream : options;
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

void view_all(const nb::tuple& arrays, std::size_t output_count, Views& views) {
  for (std::size_t slot = 0; slot < arrays.size(); ++slot) {
    if (arrays[slot].is_none()) continue;
    const bool written = slot + output_count >= arrays.size();
    views.at(slot) = ArrayView(arrays[slot], written ? ArrayView::Access::write : ArrayView::Access::read);
  }
}

/// Fills the views, and gives whether a kernel can use that memory with nothing else to do.
bool view_plainly(const nb::tuple& arrays, std::size_t output_count, Views& views) try {
  view_all(arrays, output_count, views);
  for (std::size_t slot = 0; slot < arrays.size(); ++slot) {
    const ArrayView& view = views[slot];
    if (!view.is_aligned()) return false;
    if (view.pytorch() != nullptr && view.pytorch()->hides_state(arrays[slot], view.data(), view.element_bytes())) {
      return false;
    }
  }
  return views[0].pytorch() == nullptr || !views[0].pytorch()->is_watching();
} catch (const nb::python_error& error) {
  if (!error.matches(PyExc_Exception)) throw;  // Such as Ctrl-C.
  return false;
} catch (const nb::builtin_exception&) {
  return false;
}

class Launcher {
 public:
  Launcher(nb::callable make_recipe, nb::callable slow_path)
      : make_recipe_(std::move(make_recipe)), slow_path_(std::move(slow_path)) {}

  /// `arrays` ends with the outputs, of which there are `output_count`. `settings` must be hashable. Arrays that are
  /// not plain take the slow path, which names what is wrong with them or comes back to `launch_plain`.
  nb::object launch(const nb::tuple& arrays, std::size_t output_count, const nb::tuple& settings) {
    const CallInFlight call;
    Views views;
    if (view_plainly(arrays, output_count, views)) return follow_recipe(arrays, views, settings);
    return slow_path_(nb::find(*this).attr("launch_plain"), arrays, output_count, settings);
  }

  nb::object launch_plain(const nb::tuple& arrays, std::size_t output_count, const nb::tuple& settings) {
    const CallInFlight call;
    Views views;
    view_all(arrays, output_count, views);
    return follow_recipe(arrays, views, settings);
  }

 private:
  struct Entry {
    std::vector<std::int64_t> signature;
    nb::object settings;
    nb::object recipe;
  };

  nb::object follow_recipe(const nb::tuple& arrays, Views& views, const nb::tuple& settings) {
    std::vector<std::int64_t> signature = sign(arrays, views);
    auto hash = static_cast<std::size_t>(nb::hash(settings));
    for (const std::int64_t word : signature) hash = (hash ^ static_cast<std::size_t>(word)) * 0x100000001b3;
    nb::object recipe = find(hash, signature, settings);
    if (!recipe.is_valid()) {
      recipe = make_recipe_(arrays, settings);
      if (entries_.size() >= most_recipes) std::exchange(entries_, {}).clear();
      std::exchange(entries_[hash], {std::move(signature), settings, recipe});
    }
    return nb::cast<const Recipe&>(recipe).follow(arrays, views);
  }

  /// Comparing or dropping an object can run Python, and so let another thread at the table. Neither is done inside it.
  nb::object find(std::size_t hash, const std::vector<std::int64_t>& signature, const nb::tuple& settings) const {
    const auto found = entries_.find(hash);
    if (found == entries_.end() || found->second.signature != signature) return {};
    const auto [stored, recipe] = std::pair(found->second.settings, found->second.recipe);
    return stored.equal(settings) ? recipe : nb::object();
  }

  static std::vector<std::int64_t> sign(const nb::tuple& arrays, const Views& views) {
    std::vector<std::int64_t> signature;
    signature.reserve(96);
    for (std::size_t slot = 0; slot < arrays.size(); ++slot) {
      const nb::handle array = arrays[slot];
      signature.push_back(reinterpret_cast<std::intptr_t>(array.type().ptr()));
      if (!array.is_none()) views[slot].sign(signature);
    }
    return signature;
  }

  nb::callable make_recipe_;
  nb::callable slow_path_;
  std::unordered_map<std::size_t, Entry> entries_;  ///< By hash. The GIL guards it.
};

}  // namespace

void bind_launcher(nb::module_& module) {
  nb::class_<Recipe>(module, "Recipe")
      .def(nb::init<Device, Problem, PlanOptions, std::vector<std::string>, std::vector<nb::object>, nb::object,
                    nb::object, nb::object>(),
           "device"_a, "problem"_a, "options"_a, "operands"_a, "allocators"_a, "workspace"_a, "stream"_a.none(),
           "finish"_a.none());
  nb::class_<Launcher>(module, "Launcher")
      .def(nb::init<nb::callable, nb::callable>(), "make_recipe"_a, "slow_path"_a)
      .def("launch", &Launcher::launch)
      .def("launch_plain", &Launcher::launch_plain);
}

}  // namespace strop::python
