// The reference of the operations in common/definitions.hpp.
#include "common/bound_definitions.hpp"
#include "cpu/cpu.hpp"
#include "cpu/sweep.hpp"
#include "strop/plugin/element.hpp"

namespace strop::cpu {
namespace {

struct OneThread {
  static constexpr int rank = 0;
  static constexpr int size = 1;

  static double sum(double value) { return value; }
  static double largest(double value) { return value; }
  static double read(const ExactTensor& from, std::int64_t at) {
    return plugin::load_element(from.dtype, from.data, at);
  }

  static void write(const ExactTensor& to, std::int64_t at, Sum sum) {
    plugin::store_element(to.dtype, to.data, at, static_cast<float>(sum.value));
    if (to.magnitudes != nullptr) to.magnitudes[at] = static_cast<float>(sum.magnitude);
  }
};

template <class Operation>
class DefinitionKernel final : public plugin::Kernel {
 public:
  DefinitionKernel(Operation operation, const plugin::Problem& problem, std::shared_ptr<const Machine> machine)
      : operation_(std::move(operation)), checked_(problem), sweep_(problem, std::move(machine)) {}

  void run(const plugin::Arguments& arguments) const override {
    const auto definition = definition_of(operation_, checked_, arguments);
    sweep_.run(arguments, definition.items, (definition.terms + 1) * Sweep::output_cost,
               [&](std::int64_t item) { definition.compute(item, OneThread()); });
  }

 private:
  Operation operation_;
  Checked checked_;
  Sweep sweep_;
};

class Definitions final : public ReferenceFamily<CpuFamily> {
 public:
  using ReferenceFamily::ReferenceFamily;

  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem,
                                       const Config& /*config*/, std::string_view /*binary*/) const override {
    return with_operation(problem, [&](auto operation, const char* /*name*/) -> std::unique_ptr<plugin::Kernel> {
      return std::make_unique<DefinitionKernel<decltype(operation)>>(std::move(operation), problem, machine());
    });
  }
};

}  // namespace

std::unique_ptr<plugin::Family> make_definition(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{.name = "cpu_definition",
                                        .summary = "each output by its definition, in double precision",
                                        .operations = defined_operations,
                                        .flags = STROP_FAMILY_REFERENCE,
                                        .understands = defined_extensions};
  return std::make_unique<Definitions>(std::move(machine), "definition", description);
}

}  // namespace strop::cpu
