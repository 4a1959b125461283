#include "gpu/definition/spec.hpp"

#include "common/bound_definitions.hpp"
#include "gpu/runtime/family.hpp"

namespace strop::gpu {
namespace {

int team_for(const Items& work) { return work.terms > 2048 && !work.alone ? definition_threads : 1; }

template <class Operation>
class DefinitionKernel final : public plugin::Kernel {
 public:
  DefinitionKernel(Operation operation, const plugin::Problem& problem, const Target& target,
                   std::shared_ptr<const Module> module)
      : operation_(std::move(operation)),
        checked_(problem),
        launch_(std::move(module), target, "definition",
                {blocks_for(items_of(operation_).items, definition_threads / team_for(items_of(operation_))),
                 definition_threads, definition_threads * sizeof(double)}) {}

  void run(const Arguments& arguments) const override {
    launch_(definition_of(operation_, checked_, arguments), arguments.stream);
  }

 private:
  Operation operation_;
  Checked checked_;
  Launcher launch_;
};

class Definitions final : public ReferenceFamily<JitFamily> {
 public:
  using ReferenceFamily::ReferenceFamily;

 private:
  std::string spec(const Target& /*target*/, const plugin::Problem& problem, const Config& /*config*/) const override {
    return with_operation(problem, [](const auto& operation, const char* name) {
      return fmt::format("DefinitionSpec<{}>{{{}}}", name, team_for(items_of(operation)));
    });
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& /*config*/,
                                       std::shared_ptr<const Module> module) const override {
    return with_operation(problem, [&](auto operation, const char* /*name*/) -> std::unique_ptr<plugin::Kernel> {
      return std::make_unique<DefinitionKernel<decltype(operation)>>(std::move(operation), problem, target, module);
    });
  }
};

}  // namespace

std::unique_ptr<plugin::Family> make_definition(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{.name = "definition",
                                        .summary = "each output by its definition, in double precision",
                                        .operations = defined_operations,
                                        .flags = STROP_FAMILY_REFERENCE,
                                        .understands = defined_extensions};
  return std::make_unique<Definitions>(runtime, description);
}

}  // namespace strop::gpu
