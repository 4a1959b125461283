// The path of a repeated call of a region of a PyTorch model. The package makes a plan for each set of sizes and
// strides; this finds it again and runs it.
#include <list>

#include "array.hpp"
#include "graph/runner.hpp"

namespace strop::python {
namespace {

using detail::GraphRunner;

/// A built graph, and how it meets the arguments of a call.
struct RegionPlan {
  /// Allocates it, or is the place of the argument that it updates.
  using Output = std::variant<std::size_t, nb::callable>;

  std::unique_ptr<GraphRunner> runner;  ///< It takes the inputs' addresses, and then the outputs'.
  std::vector<std::size_t> inputs;      ///< Their places among the arguments.
  std::vector<Output> outputs;
  nb::object workspace;  ///< Allocates it; may be None.
  nb::object stream;     ///< Gives the current one; None on the CPU.
  nb::callable aligned;  ///< Copies a tensor that is not aligned to its elements.
  nb::object kept;       ///< What must live as long as the plan.

  nb::list run(const nb::args& arguments, std::span<const ArrayView> views) const {
    std::vector<const void*> addresses;
    addresses.reserve(inputs.size() + outputs.size());
    std::map<std::size_t, nb::object> copies;
    for (const std::size_t place : inputs) {
      const bool usable = views[place].is_aligned();
      addresses.push_back(usable ? views[place].data() : ArrayView(copies[place] = aligned(arguments[place])).data());
    }
    nb::list results;
    for (const Output& output : outputs) {
      const std::size_t* const place = std::get_if<std::size_t>(&output);
      const nb::object result = place == nullptr          ? std::get<nb::callable>(output)()
                                : copies.contains(*place) ? copies[*place]
                                                          : nb::object(arguments[*place]);
      addresses.push_back(ArrayView(result).data());
      results.append(result);
    }
    const nb::object scratch = workspace.is_none() ? workspace : workspace();
    void* const scratch_data = scratch.is_none() ? nullptr : ArrayView(scratch).data();
    void* const current = stream.is_none() ? nullptr : pointer_at(nb::cast<std::uintptr_t>(stream()));
    {
      const nb::gil_scoped_release unlocked;
      runner->run(addresses, scratch_data, current);
    }
    return results;
  }
};

/// The GIL guards it. Making or dropping a plan can run Python, so neither is done while the table is being changed.
class RegionLauncher {
 public:
  /// `make_plan` takes the arguments. It gives a `RegionPlan`, or a function that takes them again.
  RegionLauncher(nb::callable make_plan, std::vector<std::size_t> frozen, std::size_t most_plans)
      : make_plan_(std::move(make_plan)), frozen_(std::move(frozen)), most_plans_(most_plans) {}

  /// The arguments are tensors and integers.
  nb::object launch(const nb::args& arguments) {
    const CallInFlight call;
    std::vector<ArrayView> views(arguments.size());
    Signature signature;
    signature.reserve(16 * views.size());
    for (std::size_t place = 0; place < views.size(); ++place) {
      const nb::handle argument = arguments[place];
      if (nb::isinstance<nb::int_>(argument)) {
        signature.push_back(nb::cast<std::int64_t>(argument));
      } else {
        (views[place] = ArrayView(argument)).sign(signature);
      }
    }
    for (const std::size_t place : frozen_) signature.push_back(reinterpret_cast<std::intptr_t>(views[place].data()));

    nb::object plan = find(signature);
    if (!plan.is_valid()) insert(std::move(signature), plan = make_plan_(*arguments));
    const RegionPlan* const native = native_form(plan);
    return native != nullptr ? native->run(arguments, views) : plan(*arguments);
  }

  void drop(nb::handle plan) {
    std::list<Entry> dropped;
    const auto entry = std::ranges::find_if(entries_, [&](const Entry& each) { return each.plan.is(plan); });
    if (entry != entries_.end()) drop(entry, dropped);
  }

  std::vector<nb::object> plans() const {
    std::vector<nb::object> all;
    for (const Entry& entry : entries_) all.push_back(entry.plan);
    return all;
  }

 private:
  using Signature = std::vector<std::int64_t>;

  struct Entry {
    Signature signature;
    nb::object plan;
    std::size_t bytes;
  };

  static const RegionPlan* native_form(nb::handle plan) {
    return nb::isinstance<RegionPlan>(plan) ? nb::inst_ptr<RegionPlan>(plan) : nullptr;
  }

  static bool is_captured(const Entry& entry) {
    const RegionPlan* const plan = native_form(entry.plan);
    return plan != nullptr && plan->runner->is_captured();
  }

  nb::object find(const Signature& signature) {
    if (!entries_.empty() && entries_.front().signature == signature) return entries_.front().plan;
    const auto found = index_.find(signature);
    if (found == index_.end()) return {};
    entries_.splice(entries_.begin(), entries_, found->second);
    return entries_.front().plan;
  }

  void drop(std::list<Entry>::iterator entry, std::list<Entry>& dropped) {
    bytes_ -= entry->bytes;
    index_.erase(entry->signature);
    dropped.splice(dropped.end(), entries_, entry);
  }

  /// Frozen weights are prepared for each plan, so their bytes bound the table too.
  void insert(Signature signature, const nb::object& plan) {
    constexpr std::size_t most_bytes = std::size_t{1} << 30U;
    constexpr std::size_t always_kept = 2;
    std::list<Entry> dropped;
    if (const auto rival = index_.find(signature); rival != index_.end()) drop(rival->second, dropped);
    const RegionPlan* const native = native_form(plan);
    entries_.push_front({signature, plan, native != nullptr ? native->runner->bytes() : 0});
    index_[std::move(signature)] = entries_.begin();
    bytes_ += entries_.front().bytes;
    const auto newer =
        std::next(entries_.begin(), static_cast<std::ptrdiff_t>(std::min(always_kept, entries_.size()) - 1));
    for (auto next = std::prev(entries_.end());
         next != newer && (entries_.size() > most_plans_ || bytes_ > most_bytes);) {
      const auto entry = next--;
      if (!is_captured(*entry)) drop(entry, dropped);
    }
  }

  nb::callable make_plan_;
  std::vector<std::size_t> frozen_;  ///< The places of the arguments that a plan reads once, and so belongs to.
  std::size_t most_plans_;
  std::size_t bytes_ = 0;
  std::list<Entry> entries_;  ///< The latest first.
  std::map<Signature, std::list<Entry>::iterator> index_;
};

/// `on_host` has an address and a size for each constant.
std::unique_ptr<GraphRunner> make_runner(const Device& device, const GraphPlan& plan, std::vector<TensorId> changing,
                                         const std::map<TensorId, std::uintptr_t>& on_device,
                                         const std::map<TensorId, std::pair<std::uintptr_t, std::size_t>>& on_host,
                                         std::uintptr_t stream) {
  GraphRunner::Constants constants;
  for (const auto& [id, address] : on_device) constants.on_device[id] = pointer_at(address);
  for (const auto& [id, bytes] : on_host)
    constants.on_host[id] = {static_cast<const std::byte*>(pointer_at(bytes.first)), bytes.second};
  return std::make_unique<GraphRunner>(device, plan, std::move(changing), constants, pointer_at(stream));
}

}  // namespace

void bind_regions(nb::module_& module) {
  nb::class_<GraphRunner>(module, "GraphRunner").def_static("make", make_runner, WithoutGil());
  nb::class_<RegionPlan>(module, "RegionPlan")
      .def(nb::init<std::unique_ptr<GraphRunner>, std::vector<std::size_t>, std::vector<RegionPlan::Output>, nb::object,
                    nb::object, nb::callable, nb::object>(),
           "runner"_a, "inputs"_a, "outputs"_a, "workspace"_a.none(), "stream"_a.none(), "aligned"_a, "kept"_a)
      .def_ro("kept", &RegionPlan::kept)
      .def_prop_ro("is_captured", [](const RegionPlan& self) { return self.runner->is_captured(); })
      .def_prop_ro("bundled_runs", [](const RegionPlan& self) { return self.runner->bundled_runs(); });
  nb::class_<RegionLauncher>(module, "RegionLauncher")
      .def(nb::init<nb::callable, std::vector<std::size_t>, std::size_t>())
      .def("launch", &RegionLauncher::launch)
      .def("drop", nb::overload_cast<nb::handle>(&RegionLauncher::drop))
      .def("plans", &RegionLauncher::plans);
}

}  // namespace strop::python
